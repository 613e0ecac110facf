"""What the feed asks about a batch in each round."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Q, QuerySet

from inventory.base.joined_rows import JoinedRows
from inventory.base.prepared import look_up
from inventory.base.sql import run_sql
from inventory.models import (
    OPEN_STATES,
    Batch,
    BatchItem,
    HostStage,
    Ironic,
    Operation,
    OperationState,
    Rollout,
    RolloutHostState,
    Wave,
)
from inventory.policy.actions import RECOVERY_MOVES
from inventory.policy.moves.bulk_switch import is_switching

_UNSTARTED = Q(state=OperationState.QUEUED, operation=None)
_LOCK_BOTH = """
    SELECT FROM inventory_rollout WHERE id = (
        SELECT rollout_id FROM inventory_wave WHERE id = (SELECT wave_id FROM inventory_batch WHERE id = %(key)s)
    )
    FOR NO KEY UPDATE;
    SELECT FROM inventory_batch WHERE id = %(key)s FOR NO KEY UPDATE
"""
# The limit makes it look up each operation by its id, however many items the planner expects.
_FOLLOW_OPERATIONS = """
    WITH begun AS (
        SELECT item.id, item.state AS was, operation.*
        FROM inventory_batchitem AS item, LATERAL (
            SELECT state, error_code, error_detail FROM inventory_operation WHERE id = item.operation_id LIMIT 1
        ) AS operation
        WHERE item.batch_id = %s AND item.state IN ('queued', 'running', 'waiting') AND item.operation_id IS NOT NULL
    ), followed AS (
        UPDATE inventory_batchitem AS item
        SET (state, error_code, error_detail) = (SELECT state, error_code, error_detail FROM begun WHERE id = item.id)
        WHERE item.id = ANY (ARRAY(SELECT id FROM begun WHERE state != was))
    )
    SELECT was, state, error_code = 'expired', count(*) FROM begun GROUP BY 1, 2, 3
"""
_JOINED = """
    FROM inventory_batch AS batch
    LEFT JOIN inventory_operation AS works_for ON works_for.id = coalesce(batch.parent_id, batch.cluster_operation_id)
    LEFT JOIN inventory_wave AS wave ON wave.id = batch.wave_id
    LEFT JOIN inventory_rollout AS rollout ON rollout.id = wave.rollout_id
"""
_joined = partial(JoinedRows, batch=Batch, works_for=Operation, wave=Wave, rollout=Rollout)
_BATCH = _joined("batch", f"{_JOINED} WHERE batch.id = $1")
_BATCH_OF = _joined(
    "batch_of", f"{_JOINED} WHERE batch.id = (SELECT batch_id FROM inventory_batchitem WHERE operation_id = $1)"
)
# The first item can usually start, so the first query reads few.
_FIRST_ITEMS, _LATER_ITEMS = 2, 100
_REQUESTED_ITEMS = 20


@dataclass
class HeldUp:
    """The hosts that the feed can skip: those of these Ironics, and those of these sites that are in no Ironic."""

    ironics: list[int] = field(default_factory=list)
    sites: list[int] = field(default_factory=list)


class Followed(NamedTuple):
    # The items whose operation is open.
    under_way: int
    # Whether any operation has got further. To expire is no progress.
    progressed: bool


def open_batches(*, recoveries: bool) -> list[UUID]:
    """List the batches of failovers and recoveries, or all the others, oldest first."""
    batches = Batch.objects.filter(state__in=OPEN_STATES).order_by("created_at")
    return [pk for pk, kind in batches.values_list("pk", "kind") if (kind in RECOVERY_MOVES) == recoveries]


def locked_batch(batch_id: UUID) -> Batch:
    """Lock the batch, and before it the rollout whose wave it is, so that no host starts after a pause."""
    # Read once the locks are held: rows joined by the locking query itself may predate the wait for them.
    if batch := _read(_BATCH, batch_id, after=_LOCK_BOTH):
        return batch
    raise Batch.DoesNotExist(f"There is no batch {batch_id}.")


def batch_of(operation: Operation) -> Batch | None:
    """Return the batch that created the operation, with its wave and its rollout."""
    return _read(_BATCH_OF, operation.pk)


def _read(query: JoinedRows, key: UUID, after: str = "") -> Batch | None:
    found = query.instances(look_up(key, query.lookup, after=after)[0])
    batch: Batch | None = next(iter(found["batch"].values()), None)
    if batch:
        batch.parent = found["works_for"].get(batch.parent_id)
        batch.cluster_operation = found["works_for"].get(batch.cluster_operation_id)
        batch.wave = found["wave"].get(batch.wave_id)
        if batch.wave:
            batch.wave.rollout = found["rollout"][batch.wave.rollout_id]
    return batch


def ironic_named(name: str | None) -> Ironic | None:
    return Ironic.objects.filter(name=name).first() if name else None


def follow_operations(batch: Batch) -> Followed:
    """Give each item the state and the error of its operation. The caller saves the locked batch's new counts."""
    under_way, progressed = 0, False
    for was, state, expired, items in run_sql(_FOLLOW_OPERATIONS, [batch.pk]):
        move_count(batch, was, state, items)
        under_way += items if state in OPEN_STATES else 0
        progressed |= state != was and not expired
    return Followed(under_way, progressed)


def move_count(batch: Batch, was: str, state: str, items: int = 1) -> None:
    """Count so many of a locked batch's items under another state, which spares counting them all again."""
    counts = dict(batch.counts)
    counts[was] -= items
    counts[state] += items
    batch.counts = counts


def count_items(batch: Batch) -> dict[str, int]:
    counted = BatchItem.objects.filter(batch=batch).values_list("state").annotate(rows=Count("*"))
    return dict.fromkeys(OperationState.values, 0) | dict(counted)


def unstarted(batch: Batch) -> QuerySet[BatchItem]:
    return BatchItem.objects.filter(_UNSTARTED, batch=batch)


def drained(batch: Batch) -> Q:
    """Match the items whose hosts have a place and are drained. In a batch that is no wave, it matches all."""
    if not batch.wave:
        return Q()
    members = batch.wave.hosts.filter(stage=HostStage.OPERATING, state=RolloutHostState.RUNNING)
    return items_of(members.values_list("host", "subject_id"))


def items_of(hosts: Iterable[tuple[UUID | None, str]]) -> Q:
    """Match the items of these hosts by an index. Each is given as its id, which is None once it is forgotten, and
    its `subject_id`.
    """
    subjects = {subject_id: host_id for host_id, subject_id in hosts}
    forgotten = [subject_id for subject_id, host_id in subjects.items() if not host_id]
    return Q(host__in=[host_id for host_id in subjects.values() if host_id]) | Q(host=None, subject_id__in=forgotten)


def unstarted_item(batch: Batch, item_id: int) -> BatchItem | None:
    return BatchItem.objects.filter(_UNSTARTED, drained(batch), pk=item_id).first()


def unstarted_items(batch: Batch, held_up: HeldUp) -> Iterator[BatchItem]:
    """Yield unstarted items in order, but first those that a request waits for.

    The caller adds to `held_up` meanwhile.
    """
    if batch.wave:
        # They are few. Asked for the unstarted among them, PostgreSQL would read all that are unstarted.
        states = BatchItem.objects.filter(drained(batch)).values_list("pk", "batch", "state", "operation")
        due = [pk for pk, *standing in states if standing == [batch.pk, OperationState.QUEUED, None]]
        if due:
            yield from _with_hosts(BatchItem.objects.filter(pk__in=due)).order_by("id")
        return
    candidates = _with_hosts(unstarted(batch))
    if batch.kind in RECOVERY_MOVES:
        requested = candidates.filter(host__operation__deferred_by__isnull=False).select_related("host__operation")
        yield from requested.order_by("host__operation__created_at")[:_REQUESTED_ITEMS]
        if is_switching(batch.parent_id):
            # The failover itself is taking the hosts that have warm copies.
            return
    count, after = _FIRST_ITEMS, 0
    while items := list(candidates.filter(_not_held_up(held_up), pk__gt=after).order_by("id")[:count]):
        yield from items
        if len(items) < count:
            return
        count, after = _LATER_ITEMS, items[-1].pk


def _with_hosts(items: QuerySet[BatchItem]) -> QuerySet[BatchItem]:
    return items.select_related("host__site").defer("host__hardware")


def _not_held_up(held_up: HeldUp) -> Q:
    """Match the items that may be able to start, and those that will fail or have lost their host."""
    if not (held_up.ironics or held_up.sites):
        return Q()
    in_no_ironic = Q(host__ironic=None)
    may_start = (in_no_ironic & ~Q(host__site__in=held_up.sites)) | (
        ~in_no_ironic & ~Q(host__ironic__in=held_up.ironics)
    )
    return may_start | Q(host=None) | ~Q(error_code="")
