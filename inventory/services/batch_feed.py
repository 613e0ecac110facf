"""Moves batches on: notes what has ended, and creates an operation whenever the batch and an Ironic have room."""

from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from inventory import events, prepared
from inventory.access import SYSTEM, Actor
from inventory.actions import ACTIONS, Action
from inventory.connections import isolated
from inventory.errors import Conflict, IronyardError
from inventory.models import OPEN_STATES, Batch, BatchItem, Host, Ironic, Operation, OperationState
from inventory.reasons import because
from inventory.routing import route
from inventory.services import batch_rows, takeover
from inventory.services.batch_rows import Tally
from inventory.services.batches import STOPPED
from inventory.services.capacity import Capacity
from inventory.services.cluster_work import accept_for_machine
from inventory.services.hosts import lock_host
from inventory.services.operations import accept_for_host, checked_params, queue_patience
from inventory.services.steering import cancel_operation

# After one of these, a host is no longer what the person who asked for the batch was looking at.
_CHANGES_A_HOST = [kind for kind, action in ACTIONS.items() if action.erases_disks or kind == "adopt"]
# An item's host may have been forgotten since the item was read, so it is never written back.
_OUTCOME = ("operation", "state", "error_code", "error_detail")


def feed_batches(kind: str | None = None) -> None:
    for batch_id in batch_rows.open_batches(kind):
        with isolated(f"Batch {batch_id}"):
            _feed(batch_id)


def _feed(batch_id: UUID) -> None:
    waits_for = None
    while (stock := _take_stock(batch_id, waits_for)) and _has_room(*stock) and waits_for is None:
        waits_for = _start_next(stock[0])
    if stock and stock[0].ending == OperationState.CANCELLED:
        _cancel_open_operations(stock[0])


def _has_room(batch: Batch, tally: Tally) -> bool:
    return batch.state == OperationState.RUNNING and not batch.ending and tally.under_way < batch.concurrency


@transaction.atomic
def _take_stock(batch_id: UUID, waits_for: str | None) -> tuple[Batch, Tally] | None:
    """None once the batch has ended."""
    batch, now = batch_rows.locked_batch(batch_id), timezone.now()
    if not batch.is_open:
        return None
    before = (batch.counts, batch.note, batch.ending)
    if any(code != "expired" for code in batch_rows.follow_operations(batch)):
        batch.progressed_at = now
    if waits_for is not None and batch.state == OperationState.RUNNING and not batch.ending:
        batch.note = waits_for
    tally = batch_rows.tally_of(batch)
    if stop := _due_stop(batch, tally):
        batch.ending, batch.state, batch.note = stop.ending, OperationState.RUNNING, stop.note
        unstarted = batch.items.filter(state=OperationState.QUEUED, operation=None)
        unstarted.update(state=stop.items_become, error_code=stop.code, error_detail=f"It was not started. {stop.note}")
        tally = batch_rows.tally_of(batch)
    batch.counts = tally.by_state
    if not any(batch.counts[state] for state in OPEN_STATES):
        whole = not (batch.counts[OperationState.FAILED] or batch.counts[OperationState.CANCELLED])
        batch.state = batch.ending or (OperationState.SUCCEEDED if whole else OperationState.FAILED)
        batch.finished_at, batch.note = now, batch.note if batch.ending else ""
        if batch.state == OperationState.SUCCEEDED:
            batch.secret_params = {}
    if not batch.is_open or (batch.counts, batch.note, batch.ending) != before:
        prepared.update(batch)
        events.record(SYSTEM, "updated" if batch.is_open else batch.state, batch)
    return (batch, tally) if batch.is_open else None


class _Stop(NamedTuple):
    ending: OperationState
    items_become: OperationState
    code: str
    note: str


def _due_stop(batch: Batch, tally: Tally) -> _Stop | None:
    cancelled, failed = OperationState.CANCELLED, OperationState.FAILED
    failures, idle = tally.by_state[failed], batch.state == OperationState.RUNNING and not tally.under_way
    if batch.ending == cancelled:
        return _Stop(cancelled, cancelled, "cancelled", batch.note)
    if (parent := batch.works_for) and (parent.ending or not parent.is_open):
        return _Stop(cancelled, cancelled, "cancelled", f"The {parent.kind} has ended.")
    if batch.ending:
        return None
    if batch.max_failures is not None and failures >= max(batch.max_failures, 1):
        return _Stop(failed, cancelled, STOPPED, f"The batch stopped, with {failures} failed.")
    if idle and timezone.now() - batch.progressed_at > queue_patience(ACTIONS[batch.kind]):
        return _Stop(failed, failed, "expired", f"The batch waited too long. {batch.note}".strip())
    return None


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
    named = batch_rows.ironic_named(batch.params.get("ironic"))
    common_target = batch.parent.target if batch.parent else batch_rows.ironic_named(batch.params.get("target"))
    being_routed = cache(partial(_sites_being_routed, batch))
    waits_for, held_up = "", batch_rows.HeldUp()
    for item in batch_rows.unstarted_items(batch, held_up):
        host, obstacle, target = item.host, "", common_target
        if host and not item.error_code and not _has_left(batch, host):
            if host.operation_id and action.kind not in ("rehome", "forget"):
                obstacle = f"Waiting for the open operation of {host}."
            elif batch.parent and not target:
                target, obstacle = _route_away(batch, host, capacity)
            ironic_id = host.ironic_id or (named.pk if named else None)
            verdict = capacity.verdict(action, host, ironic_id, target.pk if target else None)
            if host.ironic_id and _holds_up_its_ironic(capacity, action, host, common_target):
                held_up.ironics.append(host.ironic_id)
            obstacle = obstacle or verdict.waits_for
            if not obstacle and verdict.routed and host.site_id in being_routed():
                obstacle = f"Waiting for routing in {host.site}."
                held_up.sites.append(host.site_id)
        if not obstacle:
            _give_turn(batch.pk, item.pk, target)
            return None
        waits_for = waits_for or obstacle
    return waits_for


def _holds_up_its_ironic(capacity: Capacity, action: Action, host: Host, common_target: Ironic | None) -> bool:
    """Whether the host waits for something that every other host of its Ironic waits for too."""
    return bool(capacity.verdict(action, host, host.ironic_id, common_target.pk if common_target else None).waits_for)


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
    batch, item = batch_rows.locked_batch(batch_id), batch_rows.unstarted_item(item_id)
    if item is None or not _has_room(batch, batch_rows.tally_of(batch)):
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
    prepared.update(item, *_OUTCOME)
    batch.progressed_at, batch.note = timezone.now(), ""
    prepared.update(batch, "progressed_at", "note")


def _create_operation(batch: Batch, item: BatchItem, host: Host | None, target: Ironic | None) -> Operation:
    action, actor = ACTIONS[batch.kind], _actor_of(batch)
    if item.error_code:
        raise IronyardError(item.error_detail, code=item.error_code)
    if host is None:
        raise Conflict(f"{item.subject_name} was forgotten.", code="not_found")
    if batch.parent:
        held = takeover.clear_for_rehoming(batch.parent, host) if batch.kind == "rehome" else {}
        return accept_for_host(actor, action, host, {"target": target, **held})
    if (action.erases_disks or action.changes_power) and (since := _change_since(batch, host)):
        raise Conflict(
            f"{host} has had a {since.kind} since the batch was asked for, so it was left alone.", code="host_changed"
        )
    if batch.cluster_operation:
        return accept_for_machine(actor, batch, host)
    return accept_for_host(actor, action, host, checked_params(actor, action, batch.params | batch.secret_params))


def _change_since(batch: Batch, host: Host) -> Operation | None:
    others = host.operations.filter(kind__in=_CHANGES_A_HOST).exclude(started_at=None)
    if batch.cluster_operation:
        others = others.exclude(item__batch__cluster_operation=batch.cluster_operation)
    return others.filter(created_at__gt=(batch.cluster_operation or batch).created_at).first()


def _actor_of(batch: Batch) -> Actor:
    if batch.user_id is None:
        return Actor(batch.actor, SYSTEM.grants)
    user = User.objects.filter(pk=batch.user_id).first()
    return Actor.for_user(user) if user else Actor(batch.actor, frozenset())
