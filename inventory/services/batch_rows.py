"""What the feed asks about a batch at each turn."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db.models import BigIntegerField, Count, Expression, F, Func, Q, QuerySet
from django.db.models.functions import Cast

from inventory import prepared
from inventory.models import OPEN_STATES, Batch, BatchItem, Ironic, OperationState
from inventory.prepared import Prepared

_UNSTARTED = Q(state=OperationState.QUEUED, operation=None)
_FOLLOW_OPERATIONS = """
    UPDATE inventory_batchitem AS item
    SET state = operation.state, error_code = operation.error_code, error_detail = operation.error_detail
    FROM inventory_operation AS operation
    WHERE item.batch_id = $1 AND item.state IN ('queued', 'running', 'waiting')
        AND operation.id = item.operation_id AND operation.state != item.state
    RETURNING item.error_code
"""

_open = Prepared(lambda: Batch.objects.filter(state__in=OPEN_STATES).order_by("created_at").values_list("pk", "kind"))
_batch = Prepared(lambda pk: Batch.objects.select_related("parent", "cluster_operation").filter(pk=pk))
_ironic = Prepared(lambda name: Ironic.objects.filter(name=name))
_item = Prepared(lambda pk: BatchItem.objects.filter(_UNSTARTED, pk=pk))
_states = Prepared(
    lambda batch: BatchItem.objects.filter(batch=batch).values_list("state").annotate(Count("pk"), Count("operation"))
)


def _place_in(ids: Expression, column: str) -> Func:
    listed = Cast(ids, ArrayField(BigIntegerField()))
    return Func(listed, F(column), function="array_position", output_field=BigIntegerField())


def _next_items(count: int) -> Prepared[BatchItem]:
    def build(batch: Any, after: Any, ironics: Any, sites: Any) -> QuerySet[BatchItem]:
        items = BatchItem.objects.filter(_UNSTARTED, batch=batch, pk__gt=after)
        items = items.alias(in_ironics=_place_in(ironics, "host__ironic"), in_sites=_place_in(sites, "host__site"))
        may_go = Q(in_ironics=None) & (Q(in_sites=None) | Q(host__ironic__isnull=False))
        wanted = items.filter(may_go | ~Q(error_code=""))
        return wanted.select_related("host__site").defer("host__hardware").order_by("id")[:count]

    return Prepared(build)


# Mostly the first can go.
_first_items, _later_items = _next_items(2), _next_items(100)


@dataclass
class HeldUp:
    """Whose hosts need not be looked at: these Ironics', and these sites' that are in no Ironic."""

    ironics: list[int] = field(default_factory=list)
    sites: list[int] = field(default_factory=list)


class Tally(NamedTuple):
    by_state: dict[str, int]
    # Items whose operation is open.
    under_way: int


def open_batches(kind: str | None) -> list[UUID]:
    return [pk for pk, its_kind in _open() if kind in (None, its_kind)]


def locked_batch(batch_id: UUID) -> Batch:
    prepared.run("SELECT FROM inventory_batch WHERE id = $1 FOR NO KEY UPDATE", [batch_id])
    return _batch(batch_id)[0]


def ironic_named(name: str | None) -> Ironic | None:
    return _ironic.first(name) if name else None


def follow_operations(batch: Batch) -> list[str]:
    """Give each item the state and the error of its operation. Returns the error codes of those that changed."""
    return [code for (code,) in prepared.run(_FOLLOW_OPERATIONS, [batch.pk])]


def tally_of(batch: Batch) -> Tally:
    rows = _states(batch.pk)
    by_state = dict.fromkeys(OperationState.values, 0) | {state: items for state, items, _ in rows}
    return Tally(by_state, sum(begun for state, _, begun in rows if state in OPEN_STATES))


def unstarted_item(item_id: int) -> BatchItem | None:
    return _item.first(item_id)


def unstarted_items(batch: Batch, held_up: HeldUp) -> Iterator[BatchItem]:
    """In their order. The caller adds to `held_up` as it goes."""
    read, after = _first_items, 0
    while items := read(batch.pk, after, held_up.ironics, held_up.sites):
        yield from items
        read, after = _later_items, items[-1].pk
