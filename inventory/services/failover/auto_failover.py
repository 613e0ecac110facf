"""Requests a failover when an Ironic stays silent. The fencing policy still decides when it goes ahead."""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.base.reasons import with_reason
from inventory.models import OPEN_STATES, Fencing, Ironic, IronicStatus, StepState
from inventory.policy.access import SYSTEM
from inventory.policy.actions import kinds_where
from inventory.policy.address_spaces import target_refusal
from inventory.policy.restore_pause import is_paused, uncompared_ironics
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.operations.operation_requests import request_operation

_FAILOVERS = kinds_where(lambda action: action.fails_over)


def consider_failover(seen: Ironic) -> str:
    """Request a failover if one is due, right after the Ironic failed to answer. Return why it holds back, or ""."""
    ironic = Ironic.objects.filter(pk=seen.pk, auto_failover=True, status=IronicStatus.DOWN).first()
    if not ironic or not (since := ironic.failing_since) or not ironic.hosts.filter(managed=True).exists():
        return ""
    if ironic.link_problem:
        return f"{ironic} may be running, since {ironic.get_link_problem_display()}."
    if timezone.now() - max(since, ironic.link_restored_at or since) < timedelta(seconds=ironic.down_after_seconds):
        return ""
    # Once an outage: whoever cancelled the first did not want a second.
    if ironic.operations.filter(kind__in=_FAILOVERS, created_at__gte=since).exists():
        return ""
    if is_paused() or ironic.pk in uncompared_ironics():
        return "The records come from a backup, and may be out of date. Fail over by hand if that is wanted."
    standby = ironic.standby
    if standby is None:
        return f"{ironic} has no standby."
    if standby.status != IronicStatus.UP or not _answered_since(standby, ironic):
        return f"Its standby, {standby}, is not healthy."
    if refused := target_refusal(ironic, standby):
        return refused.detail
    if _most_vanished_with(ironic):
        return (
            "Most Ironics fell silent at once, which points at Ironyard's own link. Fail over by hand if that is wrong."
        )
    with suppress(Conflict), with_reason(f"Automatic failover: {ironic} has not answered since {since:%F %T} UTC."):
        request_operation(SYSTEM, {"kind": "failover", "ironic": ironic.name})
    return ""


def _answered_since(other: Ironic, silent: Ironic) -> bool:
    return not other.stale and bool(other.last_seen and silent.failing_since and other.last_seen > silent.failing_since)


def _most_vanished_with(silent: Ironic) -> bool:
    """Return whether most Ironics fell silent with this one.

    Those that were gone long before do not count. One that has not been polled since counts as silent.
    """
    assert silent.failing_since
    silence, voices = 1, 0
    for other in Ironic.objects.exclude(pk=silent.pk).exclude(last_seen=None):
        window = timedelta(seconds=max(silent.down_after_seconds, 3 * other.poll_seconds, 3 * silent.poll_seconds))
        if _answered_since(other, silent):
            voices += 1
        elif not other.failing_since or other.failing_since > silent.failing_since - window:
            silence += 1
    return silence > voices


def withdraw_failover(ironic: Ironic) -> None:
    """Cancel an automatic failover of an Ironic that answers again, unless it may have been fenced."""
    if not (ironic.auto_failover and ironic.failing_since):
        return
    ours = ironic.operations.filter(kind__in=_FAILOVERS, actor=SYSTEM.name, state__in=OPEN_STATES)
    for operation_id in ours.values_list("pk", flat=True):
        with suppress(Conflict), transaction.atomic():
            operation, _ = locked_operation(operation_id)
            fence = operation.steps.get(name="fence")
            unconfirmed = (ironic.fencing == Fencing.MANUAL or ironic.former_urls) and not fence.confirmed_by
            if fence.state == StepState.PENDING or (fence.state == StepState.RUNNING and unconfirmed):
                cancel_operation(SYSTEM, operation_id)
