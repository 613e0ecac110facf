"""A bulk change of hosts gives way to a failover or a recovery, whose moves need the locks of the same rows."""

from collections.abc import Collection

from inventory.base.errors import Conflict
from inventory.models import Host, Operation, OperationState
from inventory.policy.actions import ACTIONS
from inventory.policy.moves.deferral import RECOVERIES


def _running() -> list[tuple[int, int | None, str, str]]:
    running = Operation.objects.filter(kind__in=RECOVERIES, state=OperationState.RUNNING)
    return list(running.values_list("ironic", "target", "kind", "subject_name"))


def ironics_in_recovery() -> set[int]:
    """Return the Ironics whose hosts are being moved now."""
    return {ironic for ironic, *_ in _running()}


def recovery_in_the_way(locked: Collection[Host]) -> Conflict | None:
    """Return a refusal if a recovery needs one of the locked hosts.

    A long transaction calls this between its parts, and rolls back if it gets one.
    """
    for ironic, target, kind, name in _running():
        # A host has its new owner a few steps before its move ends.
        if any(host.managed and (host.ironic_id == ironic or _arrives(host, target)) for host in locked):
            what = ACTIONS[kind].name
            return Conflict(
                f"The {what} of {name} is moving some of these hosts, and goes first. Try again when it has ended.",
                code="recovery_running",
            )
    return None


def _arrives(host: Host, target_id: int | None) -> bool:
    return host.ironic_id == target_id and host.operation is not None and ACTIONS[host.operation.kind].abandons_source
