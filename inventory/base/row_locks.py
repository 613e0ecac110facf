"""Row locks for loops, which skip what another transaction holds and come back to it in a later round."""

from collections.abc import Collection
from uuid import UUID

from inventory.base.sql import run_sql

_TRY = """
    SELECT EXISTS (SELECT FROM {table} WHERE id = {id} FOR NO KEY UPDATE SKIP LOCKED)
        OR NOT EXISTS (SELECT FROM {table} WHERE id = {id})
"""
_TRY_HOST = _TRY.format(table="inventory_host", id="%(id)s")
_TRY_HOST_OF = _TRY.format(table="inventory_host", id="(SELECT host_id FROM inventory_operation WHERE id = %(id)s)")
_TRY_HOSTS = "SELECT id FROM inventory_host WHERE id = ANY(%s::uuid[]) FOR NO KEY UPDATE SKIP LOCKED"


def try_lock_host(host_id: UUID) -> bool:
    """Lock the host, or return False if another transaction has it. A host that is gone counts as free."""
    return bool(run_sql(_TRY_HOST, {"id": host_id})[0][0])


def try_lock_host_of(operation_id: UUID) -> bool:
    """Lock the operation's host, if it has one, or return False if another transaction has it."""
    return bool(run_sql(_TRY_HOST_OF, {"id": operation_id})[0][0])


def try_lock_hosts(host_ids: Collection[UUID]) -> set[UUID]:
    """Lock the hosts that are free, and return their ids."""
    return {host_id for (host_id,) in run_sql(_TRY_HOSTS, [list(host_ids)])}


def waiting_for_lock(host_name: str) -> str:
    return f"Waiting for an import or another change that has locked {host_name}."
