"""Deletes old operations, batches and rollouts, but none that a decision about a host still reads."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import BigIntegerField, Exists, Min, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from inventory.base.locks import Lock, try_hold_until_commit
from inventory.models import (
    OPEN_STATES,
    Batch,
    BatchItem,
    Intake,
    Operation,
    OperationState,
    Resource,
    Rollout,
    Tombstone,
)
from inventory.models.drills import KEPT_TOMBSTONES
from inventory.services.operations.totals import keep_totals

PAGE_SIZE = 500
_A_CENTURY = 36_500
# Any other batch is deleted with the operation or the rollout that it worked for.
_STANDS_ALONE = Q(parent=None, cluster_operation=None, wave=None)


class Position(NamedTuple):
    """How far a pass has got through the operations, oldest first."""

    created_at: datetime = datetime.min.replace(tzinfo=UTC)
    pk: UUID = UUID(int=0)


@transaction.atomic
def drop_old_operations(after: Position) -> Position | None:
    """Do one short part of a pass, and return where the next part begins, or None once the pass is over."""
    if not settings.OPERATION_RETENTION_DAYS:
        return None
    cutoff = timezone.now() - timedelta(days=min(settings.OPERATION_RETENTION_DAYS, _A_CENTURY))
    if _drop_one_request(cutoff) or not try_hold_until_commit(Lock.RETENTION):
        return after
    cutoff = min([cutoff, *_starts_of_dependent_work()])
    old = Operation.objects.filter(created_at__range=(after.created_at, cutoff))
    old = old.exclude(created_at=after.created_at, pk__lte=after.pk).order_by("created_at", "pk")
    if not (page := [Position(*row) for row in old.values_list("created_at", "pk")[:PAGE_SIZE]]):
        return None
    ended = Operation.objects.filter(pk__in=[each.pk for each in page], finished_at__lt=cutoff)
    found = _unneeded(ended).exclude(pk__in=_remembered_by_resources(ended))
    unneeded = Operation.objects.filter(pk__in=list(found.values_list("pk", flat=True)))
    keep_totals(unneeded)
    Tombstone.objects.filter(drill__in=unneeded).delete()
    unneeded.delete()
    return page[-1]


def _drop_one_request(cutoff: datetime) -> bool:
    """Delete the batch or rollout that ended first. So no batch outlives its retry, and can be retried again."""
    for requests in (Rollout.objects.all(), Batch.objects.filter(_STANDS_ALONE)):
        old = requests.exclude(state__in=OPEN_STATES).filter(finished_at__lt=cutoff)
        if request := old.order_by("finished_at").first():
            request.delete()
            return True
    return False


def _starts_of_dependent_work() -> list[datetime]:
    """Return the times since which work that is open, or can be retried, must know what happened to its hosts."""
    work = (
        Batch.objects.filter(_STANDS_ALONE),
        Rollout.objects.filter(state__in=OPEN_STATES),
        Operation.objects.filter(state__in=OPEN_STATES),
    )
    return [first for rows in work if (first := rows.aggregate(first=Min("created_at"))["first"])]


def _remembered_by_resources(operations: QuerySet[Operation]) -> set[str]:
    """Return the ids in the intents of the hosts' BareMetalHosts. A controller may ask again for one that is gone."""
    intents = Resource.objects.filter(host__in=operations.values("host")).values_list("intents", flat=True)
    return {intent["operation"] for slots in intents for intent in slots.values() if intent.get("operation")}


def _unneeded(operations: QuerySet[Operation]) -> QuerySet[Operation]:
    """Return the operations whose subject is gone, or that a later success of the same work has made obsolete."""
    target = Coalesce("target", 0, output_field=BigIntegerField())
    later_success = Operation.objects.alias(target_key=target).filter(
        subject_type=OuterRef("subject_type"),
        subject_id=OuterRef("subject_id"),
        kind=OuterRef("kind"),
        target_key=OuterRef("target_key"),
        state=OperationState.SUCCEEDED,
        created_at__gt=OuterRef("created_at"),
    )
    gone = Q(subject_type="host", host=None) | Q(subject_type="ironic", ironic=None)
    gone |= Q(subject_type="cluster", cluster=None)
    # A BareMetalHost that was moved here learns from these what has been flashed, so that it flashes nothing twice.
    obsolete = Q(Exists(later_success)) & ~Q(params__has_key="firmware")
    in_use = (
        BatchItem.objects.filter(operation=OuterRef("pk")),
        Rollout.objects.filter(hosts__operation=OuterRef("pk")),
        Intake.objects.filter(host=OuterRef("host")),
        Tombstone.objects.filter(drill=OuterRef("pk")).exclude(cleared_at__lt=timezone.now() - KEPT_TOMBSTONES),
    )
    ended = operations.exclude(state__in=OPEN_STATES).annotate(target_key=target)
    return ended.filter(gone | obsolete, *(~Exists(rows) for rows in in_use))
