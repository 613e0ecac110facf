"""Asking for a failover when an Ironic stays silent. The fencing policy still decides when it goes ahead."""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from inventory.access import SYSTEM
from inventory.errors import Conflict
from inventory.models import OPEN_STATES, Fencing, Ironic, IronicStatus, StepState
from inventory.pause import is_paused, uncompared_ironics
from inventory.reasons import because
from inventory.services.operation_rows import locked_operation
from inventory.services.operations import request_operation
from inventory.services.steering import cancel_operation


def consider_failover(seen: Ironic) -> str:
    """Call it right after the Ironic failed to answer. Returns why it holds back, if it does."""
    ironic = Ironic.objects.filter(pk=seen.pk, auto_failover=True, status=IronicStatus.DOWN).first()
    if not ironic or not (since := ironic.failing_since) or not ironic.hosts.filter(managed=True).exists():
        return ""
    if timezone.now() - since < timedelta(seconds=ironic.down_after_seconds):
        return ""
    # Once an outage: whoever cancelled the first did not want a second.
    if ironic.operations.filter(kind="failover", created_at__gte=since).exists():
        return ""
    if is_paused() or ironic.pk in uncompared_ironics():
        return "The records come from a backup, and may be out of date. Fail over by hand if that is wanted."
    standby = ironic.standby
    if standby is None:
        return f"{ironic} has no standby."
    if standby.status != IronicStatus.UP or not _answered_since(standby, ironic):
        return f"Its standby, {standby}, is not healthy."
    if _most_vanished_with(ironic):
        return (
            "Most Ironics fell silent at once, which points at Ironyard's own link. Fail over by hand if that is wrong."
        )
    with suppress(Conflict), because(f"Automatic failover: {ironic} has not answered since {since:%F %T} UTC."):
        request_operation(SYSTEM, {"kind": "failover", "ironic": ironic.name})
    return ""


def _answered_since(other: Ironic, silent: Ironic) -> bool:
    return not other.stale and bool(other.last_seen and silent.failing_since and other.last_seen > silent.failing_since)


def _most_vanished_with(silent: Ironic) -> bool:
    """Those that were gone long before do not count. One that has not been asked since counts as silent."""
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
    """It answers again, so a failover that we asked for is no longer wanted, unless it may have been fenced."""
    if not (ironic.auto_failover and ironic.failing_since):
        return
    ours = ironic.operations.filter(kind="failover", actor=SYSTEM.name, state__in=OPEN_STATES)
    for operation_id in ours.values_list("pk", flat=True):
        with suppress(Conflict), transaction.atomic():
            operation, _ = locked_operation(operation_id)
            fence = operation.steps.get(name="fence")
            unconfirmed = ironic.fencing == Fencing.MANUAL and not operation.confirmed_by
            if fence.state == StepState.PENDING or (fence.state == StepState.RUNNING and unconfirmed):
                cancel_operation(SYSTEM, operation_id)
