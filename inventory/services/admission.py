"""Which queued operations may start now. One transaction admits at a time, so no limit is ever exceeded."""

from collections import Counter
from functools import cached_property
from uuid import UUID

from django.db import transaction
from django.db.models import Count
from django.utils import timezone

from inventory import events
from inventory.access import SYSTEM
from inventory.actions import ACTIONS, Lane, state_refusal
from inventory.locks import Lock, hold_until_commit
from inventory.models import Host, Ironic, Operation, OperationState
from inventory.routing import Route, route, unavailable
from inventory.services import ownership
from inventory.services.closing import close, locked_operation
from inventory.services.hosts import save_host


class _Fleet:
    """One reading of the Ironics and their load."""

    @cached_property
    def ironics(self) -> dict[int, Ironic]:
        return {ironic.pk: ironic for ironic in Ironic.objects.prefetch_related("conductors")}

    @cached_property
    def load(self) -> dict[int, int]:
        return dict(Host.objects.exclude(ironic=None).values_list("ironic").annotate(Count("pk")))

    @cached_property
    def slots_in_use(self) -> Counter[tuple[int, Lane | None]]:
        running = Operation.objects.filter(state=OperationState.RUNNING).values_list("ironic", "kind")
        return Counter((ironic, ACTIONS[kind].lane) for ironic, kind in running if kind in ACTIONS)

    def verdict(self, operation: Operation, host: Host | None) -> Route | None:
        """Where the operation can run now, or why it must wait. None if it needs no Ironic."""
        lane = ACTIONS[operation.kind].lane
        if host is None or lane is None:
            return None
        if host.ironic_id:
            ironic = self.ironics[host.ironic_id]
            obstacle = unavailable(ironic)
            chosen = Route(None, f"Waiting for {ironic}, which {obstacle}.") if obstacle else Route(ironic, "")
        elif operation.kind == "enroll":
            local = [ironic for ironic in self.ironics.values() if ironic.site_id == host.site_id]
            chosen = route(host, local, self.load, self.ironics.get(operation.ironic_id or 0))
        else:
            return None
        if chosen.ironic and self.slots_in_use[chosen.ironic.pk, lane] >= chosen.ironic.max_operations:
            return Route(
                None, f"Waiting for a free slot on {chosen.ironic}, whose limit is {chosen.ironic.max_operations}."
            )
        return chosen


def admit_queued(blocked_by: str | None = None) -> None:
    """Oldest first. `blocked_by` says why nothing can start; requests then only expire and show that reason."""
    fleet = _Fleet()
    queued = Operation.objects.filter(state=OperationState.QUEUED).select_related("host__site").order_by("created_at")
    for operation in queued:
        # A look without locks, so that a long queue that cannot move costs little.
        verdict = Route(None, blocked_by) if blocked_by else fleet.verdict(operation, operation.host)
        unchanged = verdict and not verdict.ironic and verdict.reason == operation.note
        if (not unchanged or operation.expires_at <= timezone.now()) and _consider(operation.pk, blocked_by):
            fleet = _Fleet()


@transaction.atomic
def _consider(operation_id: UUID, blocked_by: str | None) -> bool:
    hold_until_commit(Lock.ADMISSION)
    operation, host = locked_operation(operation_id)
    if operation.state != OperationState.QUEUED:
        return False
    if operation.expires_at <= timezone.now():
        close(SYSTEM, operation, host, OperationState.FAILED, "expired", expiry_detail(operation))
        return False
    if host and (refused := state_refusal(ACTIONS[operation.kind], host)):
        close(SYSTEM, operation, host, OperationState.FAILED, refused.code, refused.detail)
        return False

    verdict = Route(None, blocked_by) if blocked_by else _Fleet().verdict(operation, host)
    if verdict and not verdict.ironic:
        if operation.note != verdict.reason:
            operation.note = verdict.reason
            operation.save()
            events.record(SYSTEM, "updated", operation)
        return False

    if host and verdict and verdict.ironic:
        if not host.ironic:
            ownership.assign(host, verdict.ironic, verdict.reason)
            save_host(SYSTEM, host)
        operation.ironic = verdict.ironic
    operation.epoch = host.epoch if host else 0
    operation.state, operation.started_at, operation.note = OperationState.RUNNING, timezone.now(), ""
    operation.save()
    events.record(SYSTEM, "started", operation)
    return True


def expiry_detail(operation: Operation) -> str:
    return (
        f"It could not start in time, and nothing was sent. {operation.note} Ask again if it is still wanted.".replace(
            "  ", " "
        )
    )
