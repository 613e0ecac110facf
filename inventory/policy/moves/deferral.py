"""Defers requests for a host that a failover or a recovery has yet to move.

Such a request is queued with `deferred_by` set. It is the host's `operation`, except while the host's move is open.
"""

from typing import NamedTuple

from inventory.base.errors import Conflict
from inventory.models import OPEN_STATES, BatchItem, Host, Operation, OperationState, StepState
from inventory.policy.actions import ACTIONS, RECOVERY_MOVES, kinds_where
from inventory.policy.routing import unavailable

RECOVERIES = kinds_where(lambda action: action.host_kind in RECOVERY_MOVES)
NOT_MOVED = "not_moved"


class DeferralStatus(NamedTuple):
    """Where a deferred request stands. With neither field set, it may go on."""

    waits_for: str = ""
    refused: Conflict | None = None


def deferred_request(host: Host) -> Operation | None:
    return Operation.objects.filter(host=host.pk, state__in=OPEN_STATES, deferred_by__isnull=False).first()


def recovery_of(host: Host) -> Operation | None:
    """Return the failover or recovery that is moving the host, or that may still do so."""
    if host.operation_id:
        moving = Operation.objects.filter(kind__in=RECOVERIES, own_batch__items__operation=host.operation_id)
        if parent := moving.first():
            return parent
    recoveries = Operation.objects.filter(kind__in=RECOVERIES, state__in=OPEN_STATES, ending="")
    recovery = recoveries.filter(ironic=host.ironic_id).first() if host.managed and host.ironic_id else None
    return recovery if recovery and _is_awaited(recovery, _item(recovery, host)) else None


def waiting_note(recovery: Operation, host: Host) -> str:
    name = ACTIONS[recovery.kind].name
    return f"Waiting for the {name} of {recovery.subject_name}, which takes {host} before hosts with no request."


def standing(request: Operation, host: Host) -> DeferralStatus:
    """Return where a deferred request stands.

    It follows the host's move, also into a failover that replaced the first.
    """
    if recovery := recovery_of(host):
        request.deferred_by = recovery
        return DeferralStatus(waiting_note(recovery, host))
    recovery = request.deferred_by
    assert recovery
    item = _item(recovery, host)
    if item is None:
        return DeferralStatus() if _needs_no_move(recovery, host) else _not_moved(host, recovery.error_detail)
    outcome = item.operation or item
    if outcome.state == OperationState.SUCCEEDED:
        return DeferralStatus()
    return _not_moved(host, outcome.error_detail or recovery.error_detail)


def _item(recovery: Operation, host: Host) -> BatchItem | None:
    return BatchItem.objects.filter(batch__parent=recovery, host=host).select_related("operation").first()


def _is_awaited(recovery: Operation, item: BatchItem | None) -> bool:
    if item:
        return (item.operation or item).state in OPEN_STATES
    # A recovery leaves out the hosts whose nodes are still there.
    return ACTIONS[recovery.kind].abandons_source or not hasattr(recovery, "own_batch")


def _needs_no_move(recovery: Operation, host: Host) -> bool:
    """Tell whether the host can stay where it is, as after a failover that was withdrawn before its fence."""
    if ACTIONS[recovery.kind].rebuilds_in_place:
        return hasattr(recovery, "own_batch")
    fenced = recovery.steps.filter(name="fence", state=StepState.SUCCEEDED).exists()
    return not fenced and host.ironic is not None and not unavailable(host.ironic)


def _not_moved(host: Host, cause: str) -> DeferralStatus:
    detail = f"{host} could not be moved, so nothing was sent. {cause}".strip()
    return DeferralStatus(refused=Conflict(f"{detail} Ask again once it has moved.", code=NOT_MOVED))
