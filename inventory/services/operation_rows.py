"""Reading an operation with all that its steps and events need, in two queries."""

from uuid import UUID

from inventory import prepared
from inventory.models import Host, Operation, Step
from inventory.prepared import Prepared

# The subquery runs first, so the host is locked before its operation.
_LOCK_BOTH = """
    SELECT FROM inventory_operation WHERE id = $1 AND 0 <= (
        SELECT count(*) FROM (
            SELECT FROM inventory_host WHERE id = (SELECT host_id FROM inventory_operation WHERE id = $1)
            FOR NO KEY UPDATE
        ) AS locked
    )
    FOR NO KEY UPDATE
"""
_RELATED = ("site", "ironic", "target", "own_batch", "host__site", "host__failure_domain")
_operation = Prepared(lambda pk: Operation.objects.select_related(*_RELATED).filter(pk=pk))
_steps = Prepared(lambda pk: Step.objects.filter(operation=pk))


def read_operation(operation_id: UUID | str) -> Operation:
    if (operation := _operation.first(operation_id)) is None:
        raise Operation.DoesNotExist(f"There is no operation {operation_id}.")
    operation.loaded_steps = _steps(operation_id)
    if host := operation.host:
        for ironic in (operation.ironic, operation.target):
            if ironic and ironic.pk == host.ironic_id:
                host.ironic = ironic
    return operation


def locked_operation(operation_id: UUID | str) -> tuple[Operation, Host | None]:
    """Locks the host, then the operation. Its steps are to be changed through `timeline`."""
    prepared.run(_LOCK_BOTH, [operation_id])
    # Read once the locks are held: rows joined by the locking query itself may predate the wait for them.
    operation = read_operation(operation_id)
    return operation, operation.host


def step_of(operation: Operation, name: str) -> Step:
    for step in operation.timeline:
        if step.name == name:
            return step
    raise Step.DoesNotExist(f"{operation} has no step {name}.")
