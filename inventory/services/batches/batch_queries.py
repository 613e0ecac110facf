"""What the feed asks about a batch in each round."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Q

from inventory.base.sql import run_sql
from inventory.models import OPEN_STATES, Batch, BatchItem, HostStage, Ironic, OperationState, Rollout, RolloutHostState
from inventory.policy.actions import RECOVERY_MOVES
from inventory.policy.moves.bulk_switch import is_switching

_UNSTARTED = Q(state=OperationState.QUEUED, operation=None)
_FOLLOW_OPERATIONS = """
    UPDATE inventory_batchitem AS item
    SET state = operation.state, error_code = operation.error_code, error_detail = operation.error_detail
    FROM inventory_operation AS operation
    WHERE item.batch_id = %s AND item.state IN ('queued', 'running', 'waiting')
        AND operation.id = item.operation_id AND operation.state != item.state
    RETURNING item.error_code
"""
# The first item can usually start, so the first query reads few.
_FIRST_ITEMS, _LATER_ITEMS = 2, 100
_REQUESTED_ITEMS = 20


@dataclass
class HeldUp:
    """The hosts that the feed can skip: those of these Ironics, and those of these sites that are in no Ironic."""

    ironics: list[int] = field(default_factory=list)
    sites: list[int] = field(default_factory=list)


class Tally(NamedTuple):
    by_state: dict[str, int]
    # Items whose operation is open.
    under_way: int

    @property
    def waiting(self) -> int:
        return self.by_state[OperationState.WAITING]


def open_batches(*, recoveries: bool) -> list[UUID]:
    """List the batches of failovers and recoveries, or all the others, oldest first."""
    batches = Batch.objects.filter(state__in=OPEN_STATES).order_by("created_at")
    return [pk for pk, kind in batches.values_list("pk", "kind") if (kind in RECOVERY_MOVES) == recoveries]


def locked_batch(batch_id: UUID) -> Batch:
    """Lock the batch, and before it the rollout whose wave it is, so that no host starts after a pause."""
    rollout = Batch.objects.filter(pk=batch_id).values("wave__rollout")
    list(Rollout.objects.select_for_update(no_key=True).filter(pk__in=rollout).values_list("pk"))
    list(Batch.objects.select_for_update(no_key=True).filter(pk=batch_id).values_list("pk"))
    # Read once the lock is held: rows joined by the locking query itself may predate the wait for it.
    return Batch.objects.select_related("parent", "cluster_operation", "wave__rollout").get(pk=batch_id)


def ironic_named(name: str | None) -> Ironic | None:
    return Ironic.objects.filter(name=name).first() if name else None


def follow_operations(batch: Batch) -> list[str]:
    """Give each item the state and the error of its operation. Returns the error codes of those that changed."""
    return [code for (code,) in run_sql(_FOLLOW_OPERATIONS, [batch.pk])]


def tally_of(batch: Batch) -> Tally:
    rows = BatchItem.objects.filter(batch=batch).values_list("state").annotate(Count("pk"), Count("operation"))
    by_state = dict.fromkeys(OperationState.values, 0) | {state: items for state, items, _ in rows}
    return Tally(by_state, sum(begun for state, _, begun in rows if state in OPEN_STATES))


def drained(batch: Batch) -> Q:
    """Match the items whose hosts have a place and are drained. In a batch that is no wave, it matches all."""
    if not batch.wave:
        return Q()
    members = batch.wave.hosts.filter(stage=HostStage.OPERATING, state=RolloutHostState.RUNNING)
    return Q(subject_id__in=members.values("subject_id"))


def unstarted_item(batch: Batch, item_id: int) -> BatchItem | None:
    return BatchItem.objects.filter(_UNSTARTED, drained(batch), pk=item_id).first()


def unstarted_items(batch: Batch, held_up: HeldUp) -> Iterator[BatchItem]:
    """Yield unstarted items in order, but first those that a request waits for.

    The caller adds to `held_up` meanwhile.
    """
    unstarted = BatchItem.objects.filter(_UNSTARTED, drained(batch), batch=batch)
    unstarted = unstarted.select_related("host__site").defer("host__hardware")
    if batch.kind in RECOVERY_MOVES:
        requested = unstarted.filter(host__operation__deferred_by__isnull=False).select_related("host__operation")
        yield from requested.order_by("host__operation__created_at")[:_REQUESTED_ITEMS]
        if is_switching(batch.parent_id):
            # The failover itself is taking the hosts that have warm copies.
            return
    count, after = _FIRST_ITEMS, 0
    while items := list(unstarted.filter(_not_held_up(held_up), pk__gt=after).order_by("id")[:count]):
        yield from items
        count, after = _LATER_ITEMS, items[-1].pk


def _not_held_up(held_up: HeldUp) -> Q:
    """Match the items that may be able to start, and those that will fail or have lost their host."""
    in_no_ironic = Q(host__ironic=None)
    may_start = (in_no_ironic & ~Q(host__site__in=held_up.sites)) | (
        ~in_no_ironic & ~Q(host__ironic__in=held_up.ironics)
    )
    return may_start | Q(host=None) | ~Q(error_code="")
