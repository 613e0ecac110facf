"""Records that a warm copy is out of date, or no longer wanted."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import QuerySet

from inventory.models import CopyState, Tombstone, WarmCopy


def same_copy(copy: WarmCopy) -> QuerySet[WarmCopy]:
    """Return a query for this very copy, which finds nothing once it has been dropped or replaced."""
    return WarmCopy.objects.filter(pk=copy.pk, epoch=copy.epoch)


def mark_outdated(copy: WarmCopy, problem: str) -> None:
    same_copy(copy).filter(state=CopyState.BUILT).update(state=CopyState.OUTDATED, problem=problem)


@transaction.atomic
def drop_copies(copies: QuerySet[WarmCopy], *, limit: int | None = None) -> int:
    """Give the copies up, and return how many there were. Each node is deleted when its Ironic answers.

    A loop gives a `limit`, and then passes over the rows that another transaction holds.
    """
    locked = copies.select_related("host").select_for_update(of=["self"], skip_locked=limit is not None)
    if dropped := list(locked.order_by("pk")[:limit]):
        create_tombstones(copy for copy in dropped if copy.state != CopyState.FAILED and not _is_in_use(copy))
        WarmCopy.objects.filter(pk__in=[copy.pk for copy in dropped]).delete()
    return len(dropped)


def _is_in_use(copy: WarmCopy) -> bool:
    """Return whether the copy has become its host's own node, which no tombstone may name."""
    return (copy.ironic_id, copy.epoch) == (copy.host.ironic_id, copy.host.epoch)


def create_tombstones(copies: Iterable[WarmCopy]) -> None:
    tombstones = [
        Tombstone(
            ironic_id=copy.ironic_id,
            node_uuid=copy.node_uuid,
            epoch=copy.epoch,
            host_id=copy.host_id,
            host_name=copy.host.name,
            abandoned=True,
        )
        for copy in copies
    ]
    Tombstone.objects.bulk_create(tombstones, batch_size=500, ignore_conflicts=True)
