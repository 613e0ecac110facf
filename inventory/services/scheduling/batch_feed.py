"""Moves batches on: notes what has ended, and creates an operation whenever the batch and an Ironic have room."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from inventory import events
from inventory.base.connections import isolated
from inventory.base.errors import Conflict, IronyardError
from inventory.base.reasons import with_reason
from inventory.base.row_locks import try_lock_host, try_lock_host_of, waiting_for_lock
from inventory.models import Batch, BatchItem, Host, Ironic, Operation, OperationState
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS, RECOVERY_MOVES
from inventory.policy.kinds import Action
from inventory.policy.moves.bmc_fencing import confirmer_of, fences_bmcs, unfenced_moves
from inventory.policy.routing import route
from inventory.policy.steps import FENCE_BMC
from inventory.services.batches import batch_queries
from inventory.services.batches.batch_requests import STOPPED
from inventory.services.batches.changed_hosts import actor_of, changed_since_batch
from inventory.services.batches.cluster_phases import accept_for_machine
from inventory.services.clusters.machine_updates import own_params
from inventory.services.failover import evacuation
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.confirm import confirm_operation
from inventory.services.operations.operation_requests import accept_for_host, queue_timeout, validate_params
from inventory.services.rollouts import wave_batches
from inventory.services.scheduling.capacity import Capacity

# An item's host may have been forgotten since the item was read, so it is never written back.
_OUTCOME = ("operation", "state", "error_code", "error_detail")
_PROGRESS = ("state", "ending", "note", "counts", "progressed_at")
# After this many operations the feed goes on to the next batch. Each new operation wakes it for another pass.
MOST_STARTS_A_PASS = 50


class _Stock(NamedTuple):
    batch: Batch
    # The items whose operation is open.
    under_way: int

    @property
    def room(self) -> int:
        """Return how many more operations the batch may have now."""
        if self.batch.state != OperationState.RUNNING or self.batch.ending:
            return 0
        # However many hosts of a failover wait for a person, the rest go on.
        waiting = self.batch.counts[OperationState.WAITING] if self.batch.kind in RECOVERY_MOVES else 0
        return max(self.batch.concurrency - self.under_way + waiting, 0)


class _Try(NamedTuple):
    """How the batch stands after a try to start a host."""

    stock: _Stock
    created_operation: bool = False
    # None if a host was dealt with. Otherwise none could be, and this says why, if there are words for it.
    waits_for: str | None = None


def _always() -> bool:
    return True


def feed_batches() -> None:
    feed_recoveries()
    feed_routine_batches()


def feed_recoveries() -> None:
    _feed_each(batch_queries.open_batches(recoveries=True), _always)


def feed_routine_batches(may_go_on: Callable[[], bool] = _always) -> list[Batch]:
    """Return the batches that were open, as they stand afterwards. Each starts a second host only if `may_go_on`."""
    return _feed_each(batch_queries.open_batches(recoveries=False), may_go_on)


def _feed_each(batch_ids: list[UUID], may_go_on: Callable[[], bool]) -> list[Batch]:
    fed = []
    for batch_id in batch_ids:
        with isolated(f"Batch {batch_id}"):
            fed.append(_feed(batch_id, may_go_on))
    return fed


def _feed(batch_id: UUID, may_go_on: Callable[[], bool]) -> Batch:
    stock = _take_stock(batch_id)
    if stock.room:
        stock = _fill(stock, may_go_on)
    batch = stock.batch
    if batch.is_open and batch.ending == OperationState.CANCELLED:
        _cancel_open_operations(batch)
    elif batch.counts[OperationState.WAITING] and batch.parent and fences_bmcs(batch.parent):
        _pass_on_confirmation(batch.parent)
    return batch


def _fill(stock: _Stock, may_go_on: Callable[[], bool]) -> _Stock:
    """Start hosts while there is room, and note what the rest wait for."""
    starts_left, waits_for, all_created = min(stock.room, MOST_STARTS_A_PASS), None, True
    while starts_left and stock.room and waits_for is None:
        stock, created, waits_for = _start_next(stock)
        starts_left -= created
        all_created &= created or waits_for is not None
        if created and not may_go_on():
            break
    # A host that ended with no operation may have been the last, or one failure too many.
    if all_created and stock.batch.note == (waits_for or ""):
        return stock
    return _take_stock(stock.batch.pk, waits_for or "")


def _pass_on_confirmation(failover: Operation) -> None:
    """Confirm the moves that could not fence their hosts, once a person has done so for the whole failover."""
    if not (person := confirmer_of(failover)):
        return
    for move_id in unfenced_moves(failover).values_list("pk", flat=True):
        with suppress(Conflict), transaction.atomic():
            if try_lock_host_of(move_id):
                confirm_operation(Actor(person, SYSTEM.grants), move_id)


@transaction.atomic
def _take_stock(batch_id: UUID, waits_for: str | None = None) -> _Stock:
    return _update(batch_queries.locked_batch(batch_id), waits_for)


def _update(batch: Batch, waits_for: str | None = None) -> _Stock:
    """Bring a locked batch in line with its operations, and end it if that is due."""
    if not batch.is_open:
        return _Stock(batch, 0)
    before, now = (batch.counts, batch.note, batch.ending), timezone.now()
    under_way, progressed = batch_queries.follow_operations(batch)
    if progressed:
        batch.progressed_at = now
    if batch.wave:
        wave_batches.follow_rollout(batch)
    if waits_for is not None and batch.state == OperationState.RUNNING and not batch.ending:
        batch.note = waits_for
    unstarted = batch_queries.unstarted(batch)
    if stop := _due_stop(batch, under_way):
        batch.ending, batch.state, batch.note = stop.ending, OperationState.RUNNING, stop.note
        detail = f"It was not started. {stop.note}"
        stopped = unstarted.update(state=stop.items_become, error_code=stop.code, error_detail=detail)
        batch_queries.move_count(batch, OperationState.QUEUED, stop.items_become, stopped)
    if not under_way and not unstarted.exists():
        batch.counts = batch_queries.count_items(batch)
        whole = not (batch.counts[OperationState.FAILED] or batch.counts[OperationState.CANCELLED])
        batch.state = batch.ending or (OperationState.SUCCEEDED if whole else OperationState.FAILED)
        batch.finished_at, batch.note = now, batch.note if batch.ending else ""
        if batch.state == OperationState.SUCCEEDED:
            batch.secret_params = {}
    if not batch.is_open or (batch.counts, batch.note, batch.ending) != before:
        batch.save(update_fields=_PROGRESS if batch.is_open else None)
        events.record(SYSTEM, "updated" if batch.is_open else batch.state, batch)
    return _Stock(batch, under_way)


class _Stop(NamedTuple):
    ending: OperationState
    items_become: OperationState
    code: str
    note: str


def _due_stop(batch: Batch, under_way: int) -> _Stop | None:
    cancelled, failed = OperationState.CANCELLED, OperationState.FAILED
    failures, idle = batch.counts[failed], batch.state == OperationState.RUNNING and not under_way
    if batch.ending == cancelled:
        return _Stop(cancelled, cancelled, "cancelled", batch.note)
    if (parent := batch.works_for) and (parent.ending or not parent.is_open):
        return _Stop(cancelled, cancelled, "cancelled", f"The {parent.kind} has ended.")
    if batch.wave and (batch.wave.rollout.ending or not batch.wave.rollout.is_open):
        return _Stop(cancelled, cancelled, "cancelled", "Its rollout was stopped.")
    # A rollout counts its own failures, and has its own deadlines.
    if batch.ending or batch.wave:
        return None
    if batch.max_failures is not None and failures >= max(batch.max_failures, 1):
        return _Stop(failed, cancelled, STOPPED, f"The batch stopped, with {failures} failed.")
    if idle and timezone.now() - batch.progressed_at > queue_timeout(ACTIONS[batch.kind]):
        return _Stop(failed, failed, "expired", f"The batch waited too long. {batch.note}".strip())
    return None


def _cancel_open_operations(batch: Batch) -> None:
    # One that waits for a person has a node in maintenance, which a cancellation would leave so. A failover's move
    # that waits at its fence has no node yet.
    cancellable = Q(state__in=["queued", "running"]) | Q(state=OperationState.WAITING, kind__in=RECOVERY_MOVES)
    operations = Operation.objects.filter(cancellable, item__batch=batch, ending="", committed=False)
    person = batch.wave.rollout.cancelled_by if batch.wave else batch.cancelled_by
    for operation_id in operations.values_list("pk", flat=True):
        with suppress(Conflict), transaction.atomic():
            if try_lock_host_of(operation_id):
                cancel_operation(Actor(person or SYSTEM.name, SYSTEM.grants), operation_id)


def _start_next(stock: _Stock) -> _Try:
    """Start the first host that can go now."""
    batch = stock.batch
    action, capacity = ACTIONS[batch.kind], Capacity(holding=[OperationState.QUEUED, OperationState.RUNNING])
    parent, is_at_work = batch.parent, stock.under_way > batch.counts[OperationState.WAITING]
    # All hosts of such a batch are in one Ironic, so none need be read to find that they must wait.
    # Those that have left it are counted once the batch moves again.
    full = parent and is_at_work and capacity.wait_for_slots(action, parent.ironic_id, parent.target_id)
    if full and batch_queries.unstarted(batch).exists():
        return _Try(stock, waits_for=full)
    named = batch_queries.ironic_named(batch.params.get("ironic"))
    common_target = batch.parent.target if batch.parent else batch_queries.ironic_named(batch.params.get("target"))
    being_routed = cache(partial(_sites_being_routed, batch))
    waits_for, held_up = "", batch_queries.HeldUp()
    for item in batch_queries.unstarted_items(batch, held_up):
        host, obstacle, target = item.host, "", common_target
        if host and not item.error_code and not _has_left(batch, host):
            if _must_wait_for_operation(batch, host):
                obstacle = f"Waiting for the open operation of {host}."
            elif batch.parent and not target:
                target, obstacle = _route_away(batch, host, capacity)
            obstacle = obstacle or wave_batches.why_held(batch, host, item.plan)
            ironic_id = host.ironic_id or (named.pk if named else None)
            verdict = capacity.verdict(action, host, ironic_id, target.pk if target else None)
            if host.ironic_id and _holds_up_its_ironic(capacity, action, host, common_target):
                held_up.ironics.append(host.ironic_id)
            obstacle = obstacle or verdict.waits_for
            if not obstacle and verdict.routed and host.site_id in being_routed():
                obstacle = f"Waiting for routing in {host.site}."
                held_up.sites.append(host.site_id)
        if not obstacle:
            if tried := _start_item(batch.pk, item, target):
                return tried
            obstacle = waiting_for_lock(item.subject_name)
        waits_for = waits_for or obstacle
    return _Try(stock, waits_for=waits_for or (_what_moves_wait_for(batch) if batch.kind in RECOVERY_MOVES else ""))


def _must_wait_for_operation(batch: Batch, host: Host) -> bool:
    if not host.operation_id or ACTIONS[batch.kind].preempts:
        return False
    return not (batch.kind in RECOVERY_MOVES and host.operation and host.operation.deferred_by_id)


def _what_moves_wait_for(batch: Batch) -> str:
    """Name a move that has been created, and now waits for admission or for a person."""
    if batch.parent and (count := unfenced_moves(batch.parent).count()):
        return (
            f"Hosts that could not be fenced at their BMCs wait for a person: {count}. Make sure that "
            f"{batch.parent.subject_name} is stopped, then confirm the failover for them all."
        )
    held = Operation.objects.filter(item__batch=batch, state__in=[OperationState.QUEUED, OperationState.WAITING])
    move = held.exclude(note="").order_by("created_at").values_list("subject_name", "note").first()
    return ": ".join(move or ())


def _holds_up_its_ironic(capacity: Capacity, action: Action, host: Host, common_target: Ironic | None) -> bool:
    """Return whether the host waits for something that every other host of its Ironic waits for too."""
    return bool(capacity.verdict(action, host, host.ironic_id, common_target.pk if common_target else None).waits_for)


def _sites_being_routed(batch: Batch) -> set[int]:
    """Return the sites with an operation awaiting routing. It holds no slot until then, so they go one at a time."""
    unrouted = Operation.objects.filter(item__batch=batch, state=OperationState.QUEUED, ironic=None, note="")
    return set(unrouted.values_list("site", flat=True))


def _has_left(batch: Batch, host: Host) -> bool:
    return batch.parent is not None and host.ironic_id != batch.parent.ironic_id


def _route_away(batch: Batch, host: Host, capacity: Capacity) -> tuple[Ironic | None, str]:
    if ACTIONS[batch.kind].rebuilds_in_place:
        return capacity.ironic(host.ironic_id or 0), ""
    others = [each for each in capacity.in_site(host.site_id) if each.pk != host.ironic_id]
    chosen = route(host, others, capacity.load_in(host.site_id))
    return chosen.ironic, "" if chosen.ironic else chosen.reason


@transaction.atomic
def _start_item(batch_id: UUID, chosen: BatchItem, target: Ironic | None) -> _Try | None:
    """Return None if the item's host is locked, so that the next host goes in its place."""
    batch = batch_queries.locked_batch(batch_id)
    if chosen.host_id and not try_lock_host(chosen.host_id):
        return None
    stock = _update(batch)
    if not stock.room or not (item := batch_queries.unstarted_item(batch, chosen.pk)):
        return _Try(stock)
    host = Host.objects.select_related("site", "ironic").get(pk=item.host_id) if item.host_id else None
    if batch.parent and (host is None or _has_left(batch, host)):
        item.state = OperationState.SUCCEEDED
    elif batch.parent and host and _must_wait_for_operation(batch, host):
        return _Try(stock)
    elif host and not item.error_code and wave_batches.why_held(batch, host, item.plan):
        # The next try finds the same, and notes it.
        return _Try(stock)
    else:
        try:
            with transaction.atomic(), with_reason(batch.reason):
                item.operation = _create_operation(batch, item, host, target)
        except IronyardError as refused:
            item.state, item.error_code, item.error_detail = OperationState.FAILED, refused.code, refused.detail
    item.save(update_fields=_OUTCOME)
    if batch.wave:
        wave_batches.link_operation(batch, item)
    batch.progressed_at = timezone.now()
    if item.operation:
        batch.save(update_fields=["progressed_at"])
        return _Try(_Stock(batch, stock.under_way + 1), created_operation=True)
    batch_queries.move_count(batch, OperationState.QUEUED, item.state)
    batch.save(update_fields=_PROGRESS)
    events.record(SYSTEM, "updated", batch)
    return _Try(stock)


def _create_operation(batch: Batch, item: BatchItem, host: Host | None, target: Ironic | None) -> Operation:
    action, actor = ACTIONS[batch.kind], actor_of(batch)
    if item.error_code:
        raise IronyardError(item.error_detail, code=item.error_code)
    if host is None:
        raise Conflict(f"{item.subject_name} was forgotten.", code="not_found")
    if batch.parent:
        held = evacuation.clear_for_rehoming(batch.parent, host) if action.abandons_source else {}
        fenced = {FENCE_BMC: True} if fences_bmcs(batch.parent) else {}
        return accept_for_host(actor, action, host, {"target": target, **held, **fenced})
    if changed := changed_since_batch(batch, host):
        raise changed
    if batch.cluster_operation:
        return accept_for_machine(actor, batch, host)
    own = own_params(batch.wave.rollout, host) if batch.wave else {}
    params = validate_params(actor, action, batch.params | batch.secret_params | own)
    return accept_for_host(actor, action, host, params, plan=item.plan)
