"""Moves batches on: notes what has ended, and creates an operation whenever the batch and an Ironic have room."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from inventory import events
from inventory.access import SYSTEM, Actor
from inventory.actions import ACTIONS
from inventory.connections import isolated
from inventory.errors import Conflict, IronyardError
from inventory.models import OPEN_STATES, Batch, BatchItem, Host, Ironic, Operation, OperationState
from inventory.reasons import because
from inventory.routing import route
from inventory.services import takeover
from inventory.services.batches import STOPPED, count_items
from inventory.services.capacity import Capacity
from inventory.services.cluster_work import accept_for_machine
from inventory.services.hosts import lock_host
from inventory.services.operations import accept_for_host, checked_params, queue_patience
from inventory.services.steering import cancel_operation

# After one of these, a host is no longer what the person who asked for the batch was looking at.
_CHANGES_A_HOST = [kind for kind, action in ACTIONS.items() if action.erases_disks or kind == "adopt"]
# An item's host may have been forgotten since the item was read, so it is never written back.
_OUTCOME = ("operation", "state", "error_code", "error_detail")


def feed_batches() -> None:
    for batch_id in Batch.objects.filter(state__in=OPEN_STATES).order_by("created_at").values_list("pk", flat=True):
        with isolated(f"Batch {batch_id}"):
            _feed(batch_id)


def _feed(batch_id: UUID) -> None:
    waits_for = None
    while (batch := _take_stock(batch_id, waits_for)) and _has_room(batch) and waits_for is None:
        waits_for = _start_next(batch)
    if batch and batch.ending == OperationState.CANCELLED:
        _cancel_open_operations(batch)


def _locked(batch_id: UUID) -> Batch:
    return Batch.objects.select_for_update(no_key=True).get(pk=batch_id)


def _unstarted(batch: Batch) -> Any:
    return batch.items.filter(state=OperationState.QUEUED, operation=None)


def _has_room(batch: Batch) -> bool:
    begun = batch.items.filter(state__in=OPEN_STATES).exclude(operation=None)
    return batch.state == OperationState.RUNNING and not batch.ending and begun.count() < batch.concurrency


@transaction.atomic
def _take_stock(batch_id: UUID, waits_for: str | None) -> Batch | None:
    """None once the batch has ended."""
    batch, now = _locked(batch_id), timezone.now()
    if not batch.is_open:
        return None
    before = (batch.counts, batch.note, batch.ending)
    moved_on = batch.items.filter(state__in=OPEN_STATES).exclude(operation=None).exclude(operation__state=F("state"))
    for item in moved_on.select_related("operation"):
        assert item.operation
        item.state, item.error_code, item.error_detail = (
            item.operation.state,
            item.operation.error_code,
            item.operation.error_detail,
        )
        item.save(update_fields=_OUTCOME)
        if item.error_code != "expired":
            batch.progressed_at = now
    if waits_for is not None and batch.state == OperationState.RUNNING and not batch.ending:
        batch.note = waits_for
    _stop_if_due(batch)
    batch.counts = count_items(batch)
    if not any(batch.counts[state] for state in OPEN_STATES):
        whole = not (batch.counts[OperationState.FAILED] or batch.counts[OperationState.CANCELLED])
        batch.state = batch.ending or (OperationState.SUCCEEDED if whole else OperationState.FAILED)
        batch.finished_at, batch.note = now, batch.note if batch.ending else ""
        if batch.state == OperationState.SUCCEEDED:
            batch.secret_params = {}
    if not batch.is_open or (batch.counts, batch.note, batch.ending) != before:
        batch.save()
        events.record(SYSTEM, "updated" if batch.is_open else batch.state, batch)
    return batch if batch.is_open else None


def _stop_if_due(batch: Batch) -> None:
    def stop(ending: OperationState, state: OperationState, code: str, note: str) -> None:
        batch.ending, batch.state, batch.note = ending, OperationState.RUNNING, note
        _unstarted(batch).update(state=state, error_code=code, error_detail=f"It was not started. {note}")

    failures = batch.items.filter(state=OperationState.FAILED).count()
    idle = batch.state == OperationState.RUNNING and not batch.items.filter(operation__state__in=OPEN_STATES).exists()
    if batch.ending == OperationState.CANCELLED:
        stop(OperationState.CANCELLED, OperationState.CANCELLED, "cancelled", batch.note)
    elif (parent := batch.works_for) and (parent.ending or not parent.is_open):
        stop(OperationState.CANCELLED, OperationState.CANCELLED, "cancelled", f"The {parent.kind} has ended.")
    elif batch.ending:
        return
    elif batch.max_failures is not None and failures >= max(batch.max_failures, 1):
        stop(OperationState.FAILED, OperationState.CANCELLED, STOPPED, f"The batch stopped, with {failures} failed.")
    elif idle and timezone.now() - batch.progressed_at > queue_patience(ACTIONS[batch.kind]):
        stop(
            OperationState.FAILED, OperationState.FAILED, "expired", f"The batch waited too long. {batch.note}".strip()
        )


def _cancel_open_operations(batch: Batch) -> None:
    # One that waits for a person has a node in maintenance, which a cancellation would leave so.
    operations = Operation.objects.filter(
        item__batch=batch, state__in=["queued", "running"], ending="", committed=False
    )
    for operation_id in operations.values_list("pk", flat=True):
        with suppress(Conflict):
            cancel_operation(SYSTEM, operation_id)


def _start_next(batch: Batch) -> str | None:
    """Give the first host that can go now its turn. If none can, says what they wait for."""
    action, capacity = ACTIONS[batch.kind], Capacity(holding=[OperationState.QUEUED, OperationState.RUNNING])
    by_name = {ironic.name: ironic for ironic in capacity.ironics.values()}
    named = by_name.get(batch.params.get("ironic", ""))
    being_routed = _sites_being_routed(batch)
    waits_for = ""
    for item in _unstarted(batch).select_related("host__site").defer("host__hardware").order_by("id").iterator(100):
        host, obstacle = item.host, ""
        target = batch.parent.target if batch.parent else by_name.get(batch.params.get("target", ""))
        if host and not item.error_code and not _has_left(batch, host):
            if host.operation_id and action.kind not in ("rehome", "forget"):
                obstacle = f"Waiting for the open operation of {host}."
            elif batch.parent and not target:
                target, obstacle = _route_away(batch, host, capacity)
            ironic_id = host.ironic_id or (named.pk if named else None)
            verdict = capacity.verdict(action, host, ironic_id, target.pk if target else None)
            obstacle = obstacle or verdict.waits_for
            if not obstacle and verdict.routed and host.site_id in being_routed:
                obstacle = f"Waiting for routing in {host.site}."
        if not obstacle:
            _give_turn(batch.pk, item.pk, target)
            return None
        waits_for = waits_for or obstacle
    return waits_for


def _sites_being_routed(batch: Batch) -> set[int]:
    """An operation counts against no Ironic's slots until admission has chosen one, so they go one at a time."""
    unrouted = Operation.objects.filter(item__batch=batch, state=OperationState.QUEUED, ironic=None, note="")
    return set(unrouted.values_list("site", flat=True))


def _has_left(batch: Batch, host: Host) -> bool:
    return batch.parent is not None and host.ironic_id != batch.parent.ironic_id


def _route_away(batch: Batch, host: Host, capacity: Capacity) -> tuple[Ironic | None, str]:
    if batch.kind == "restore_node":
        return capacity.ironics[host.ironic_id or 0], ""
    chosen = route(host, [each for each in capacity.in_site(host.site_id) if each.pk != host.ironic_id], capacity.load)
    return chosen.ironic, "" if chosen.ironic else chosen.reason


@transaction.atomic
def _give_turn(batch_id: UUID, item_id: int, target: Ironic | None) -> None:
    batch = _locked(batch_id)
    item = _unstarted(batch).filter(pk=item_id).first()
    if item is None or not _has_room(batch):
        return
    host = lock_host(item.host_id) if item.host_id else None
    if batch.parent and (host is None or _has_left(batch, host)):
        item.state = OperationState.SUCCEEDED
    elif batch.parent and host and host.operation_id and batch.kind != "rehome":
        return
    else:
        try:
            with transaction.atomic(), because(batch.reason):
                item.operation = _create_operation(batch, item, host, target)
        except IronyardError as refused:
            item.state, item.error_code, item.error_detail = OperationState.FAILED, refused.code, refused.detail
    item.save(update_fields=_OUTCOME)
    Batch.objects.filter(pk=batch.pk).update(progressed_at=timezone.now(), note="")


def _create_operation(batch: Batch, item: BatchItem, host: Host | None, target: Ironic | None) -> Operation:
    action, actor = ACTIONS[batch.kind], _actor_of(batch)
    if item.error_code:
        raise IronyardError(item.error_detail, code=item.error_code)
    if host is None:
        raise Conflict(f"{item.subject_name} was forgotten.", code="not_found")
    if batch.parent:
        held = takeover.clear_for_rehoming(batch.parent, host) if batch.kind == "rehome" else {}
        return accept_for_host(actor, action, host, {"target": target, **held})
    others = host.operations.filter(kind__in=_CHANGES_A_HOST).exclude(started_at=None)
    if batch.cluster_operation:
        others = others.exclude(item__batch__cluster_operation=batch.cluster_operation)
    since = others.filter(created_at__gt=(batch.cluster_operation or batch).created_at).first()
    if since and (action.erases_disks or action.changes_power):
        raise Conflict(
            f"{host} has had a {since.kind} since the batch was asked for, so it was left alone.", code="host_changed"
        )
    if batch.cluster_operation:
        return accept_for_machine(actor, batch, host)
    return accept_for_host(actor, action, host, checked_params(actor, action, batch.params | batch.secret_params))


def _actor_of(batch: Batch) -> Actor:
    if batch.user_id is None:
        return Actor(batch.actor, SYSTEM.grants)
    user = User.objects.filter(pk=batch.user_id).first()
    return Actor.for_user(user) if user else Actor(batch.actor, frozenset())
