"""Reads an operation with all that its steps and events need, in two queries."""

from uuid import UUID

from inventory.base.joined_rows import JoinedRows
from inventory.base.sql import run_sql
from inventory.models import FailureDomain, Host, Ironic, Operation, Site, Step

# The subquery runs first, so the host is locked before its operation.
_LOCK_BOTH = """
    SELECT FROM inventory_operation WHERE id = %(id)s AND 0 <= (
        SELECT count(*) FROM (
            SELECT FROM inventory_host WHERE id = (SELECT host_id FROM inventory_operation WHERE id = %(id)s)
            FOR NO KEY UPDATE
        ) AS locked
    )
    FOR NO KEY UPDATE
"""
# Every poll of every step reads these. With `select_related`, compiling them took a third of the worker's time.
_OPERATION = JoinedRows(
    """
    FROM inventory_operation AS operation
    LEFT JOIN inventory_host AS host ON host.id = operation.host_id
    LEFT JOIN inventory_failuredomain AS domain ON domain.id = host.failure_domain_id
    LEFT JOIN inventory_ironic AS ironic ON ironic.id IN (operation.ironic_id, operation.target_id, host.ironic_id)
    LEFT JOIN inventory_site AS site ON site.id IN (operation.site_id, host.site_id, ironic.site_id)
    WHERE operation.id = %(id)s
    """,
    operation=Operation,
    host=Host,
    domain=FailureDomain,
    ironic=Ironic,
    site=Site,
)
_STEPS = JoinedRows("FROM inventory_step AS step WHERE operation_id = %(id)s ORDER BY position", step=Step)


def read_operation(operation_id: UUID | str) -> Operation:
    if not (rows := _OPERATION.read({"id": operation_id})):
        raise Operation.DoesNotExist(f"There is no operation {operation_id}.")
    sites = {row["site"].pk: row["site"] for row in rows if row["site"]}
    ironics = {row["ironic"].pk: row["ironic"] for row in rows if row["ironic"]}
    for ironic in ironics.values():
        ironic.site = sites[ironic.site_id]
    operation, host = rows[0]["operation"], rows[0]["host"]
    operation.host, operation.site = host, sites.get(operation.site_id)
    operation.ironic, operation.target = ironics.get(operation.ironic_id), ironics.get(operation.target_id)
    if host:
        host.site, host.ironic, host.failure_domain = (
            sites[host.site_id],
            ironics.get(host.ironic_id),
            rows[0]["domain"],
        )
    operation.loaded_steps = [row["step"] for row in _STEPS.read({"id": operation_id})]
    for step in operation.loaded_steps:
        step.operation = operation
    return operation


def locked_operation(operation_id: UUID | str) -> tuple[Operation, Host | None]:
    """Locks the host, then the operation. Its steps are to be changed through `timeline`."""
    run_sql(_LOCK_BOTH, {"id": operation_id})
    # Read once the locks are held: rows joined by the locking query itself may predate the wait for them.
    operation = read_operation(operation_id)
    return operation, operation.host


def step_of(operation: Operation, name: str) -> Step:
    for step in operation.timeline:
        if step.name == name:
            return step
    raise Step.DoesNotExist(f"{operation} has no step {name}.")
