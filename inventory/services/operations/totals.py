"""Counts the operations that have ended, by kind and outcome, including those that retention has deleted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db.models import Count, F, Q, QuerySet, Sum

from inventory.base.sql import one_snapshot
from inventory.models import OPEN_STATES, DeletedOperations, Operation, Role
from inventory.policy.access import Actor
from inventory.services.operations.operation_requests import visible_operations

# Stored totals have these buckets, so a change needs a migration.
DURATION_BUCKETS = (1, 5, 15, 60, 300, 600, 1200, 1800, 3600, 7200)


@one_snapshot()
def ended_totals(actor: Actor) -> dict[tuple[str, str], Counter[str]]:
    """Return the totals that the actor may see, for each kind and state.

    They are how many `ended`, how many of those had `started`, the `microseconds` that those took, and for each
    bucket, such as `le60`, how many took no longer.
    """
    found: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for (kind, state), totals in _totals_by(visible_operations(actor), "kind", "state"):
        found[kind, state].update(totals)
    deleted = DeletedOperations.objects.all()
    if not actor.may(Role.VIEWER):
        deleted = deleted.filter(site_ids__contained_by=actor.site_ids).exclude(site_ids=[])
    for kind, state, totals in deleted.values_list("kind", "state", "totals"):
        found[kind, state].update(totals)
    return found


def keep_totals(operations: QuerySet[Operation]) -> None:
    """Add operations to the stored totals, in the transaction that deletes them."""
    for (site, spanned, kind, state), totals in _totals_by(operations, "site", "cluster__site_ids", "kind", "state"):
        site_ids = [site] if site else sorted(spanned or [])
        row, _ = DeletedOperations.objects.get_or_create(site_ids=site_ids, kind=kind, state=state)
        row.totals = Counter(row.totals) + Counter(totals)
        row.save()


def _totals_by(operations: QuerySet[Operation], *fields: str) -> Iterator[tuple[tuple[Any, ...], dict[str, int]]]:
    ended = operations.exclude(state__in=OPEN_STATES).prefetch_related(None).order_by()
    timed = ended.alias(took=F("finished_at") - F("started_at"))
    within = {f"le{top}": Count("pk", filter=Q(took__lte=timedelta(seconds=top))) for top in DURATION_BUCKETS}
    rows: Any = timed.values(*fields).annotate(ended=Count("pk"), started=Count("took"), sum=Sum("took"), **within)
    for row in rows:
        row["microseconds"] = (row.pop("sum") or timedelta()) // timedelta(microseconds=1)
        yield tuple(row.pop(field) for field in fields), row
