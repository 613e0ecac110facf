"""Reads an operation with all that its steps and events need, in one round trip."""

from uuid import UUID

from inventory.base.joined_rows import JoinedRows
from inventory.base.prepared import look_up
from inventory.models import FailureDomain, Host, Ironic, Operation, Site, Step

# The subquery runs first, so the host is locked before its operation.
_LOCK_BOTH = """
    SELECT FROM inventory_operation WHERE id = %(key)s AND 0 <= (
        SELECT count(*) FROM (
            SELECT FROM inventory_host WHERE id = (SELECT host_id FROM inventory_operation WHERE id = %(key)s)
            FOR NO KEY UPDATE
        ) AS locked
    )
    FOR NO KEY UPDATE
"""
# Every poll of every step reads these. With `select_related`, compiling them took a third of the worker's time.
_OPERATION = JoinedRows(
    "operation",
    """
    FROM inventory_operation AS operation
    LEFT JOIN inventory_host AS host ON host.id = operation.host_id
    LEFT JOIN inventory_failuredomain AS domain ON domain.id = host.failure_domain_id
    LEFT JOIN inventory_ironic AS ironic ON ironic.id IN (operation.ironic_id, operation.target_id, host.ironic_id)
    LEFT JOIN inventory_site AS site ON site.id IN (operation.site_id, host.site_id, ironic.site_id)
    WHERE operation.id = $1
    """,
    operation=Operation,
    host=Host,
    domain=FailureDomain,
    ironic=Ironic,
    site=Site,
)
_STEPS = JoinedRows("steps", "FROM inventory_step AS step WHERE operation_id = $1 ORDER BY position", step=Step)


def read_operation(operation_id: UUID | str) -> Operation:
    return _read(operation_id)


def locked_operation(operation_id: UUID | str) -> tuple[Operation, Host | None]:
    """Locks the host, then the operation. Its steps are to be changed through `timeline`."""
    # Read once the locks are held: rows joined by the locking query itself may predate the wait for them.
    operation = _read(operation_id, after=_LOCK_BOTH)
    return operation, operation.host


def _read(operation_id: UUID | str, after: str = "") -> Operation:
    rows, step_rows = look_up(operation_id, _OPERATION.lookup, _STEPS.lookup, after=after)
    if not rows:
        raise Operation.DoesNotExist(f"There is no operation {operation_id}.")
    found = _OPERATION.instances(rows)
    (operation,), sites, ironics = found["operation"].values(), found["site"], found["ironic"]
    for ironic in ironics.values():
        ironic.site = sites[ironic.site_id]
    host = found["host"].get(operation.host_id)
    operation.host, operation.site = host, sites.get(operation.site_id)
    operation.ironic, operation.target = ironics.get(operation.ironic_id), ironics.get(operation.target_id)
    if host:
        host.site, host.ironic = sites[host.site_id], ironics.get(host.ironic_id)
        host.failure_domain = found["domain"].get(host.failure_domain_id)
    operation.loaded_steps = list(_STEPS.instances(step_rows)["step"].values())
    for step in operation.loaded_steps:
        step.operation = operation
    return operation


def step_of(operation: Operation, name: str) -> Step:
    for step in operation.timeline:
        if step.name == name:
            return step
    raise Step.DoesNotExist(f"{operation} has no step {name}.")
