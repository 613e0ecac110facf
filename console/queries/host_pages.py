"""Finds the hosts that can be on a page of the list from the narrow rows of the counts, without reading the others."""

from collections.abc import Iterable
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.contrib.postgres.fields import ArrayField
from django.db.models import BigIntegerField, BooleanField, F, Func, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, Coalesce
from django.http import QueryDict

from console.filters import HOST_ORDER
from console.paging import rows_for_page
from inventory.models import ChangedHost, CountedHost
from inventory.services.hosts.host_counts import MOST_CHANGES


def in_order(rows: QuerySet[Any], sign: str, column: str) -> tuple[QuerySet[Any], tuple[str, ...]]:
    """Return the rows, with any annotation that sorting by the column needs, and the fields to sort by."""
    if column == "name":
        return rows, tuple(sign + field for field in HOST_ORDER)
    # A cursor cannot point at a null.
    key = Coalesce(F(column), Value(""), output_field=TextField())
    return rows.annotate(sort_key=key), (f"{sign}sort_key", *HOST_ORDER)


def may_be_on_page(counts: Iterable[str | None], sign: str, column: str, query: QueryDict) -> Q:
    """Return a condition on `Host` that holds for the page's hosts, given the counts whose hosts match its filters."""
    changed = ChangedHost.objects.values("host_id")
    listed = Cast(Value("{" + ",".join(filter(None, counts)) + "}"), ArrayField(BigIntegerField()))
    # The limit makes the planner hash them, whatever its statistics say.
    counted = CountedHost.objects.filter(_among("count", listed)).exclude(pk__in=changed[:MOST_CHANGES])
    first = rows_for_page(*in_order(counted, sign, column if column == "name" else f"count__{column}"), query)
    ids = Func(ArraySubquery(first.values("pk")), ArraySubquery(changed), function="array_cat")
    return _among("pk", ids)


def _among(column: str, array: Func) -> Q:
    return Q(Func(F(column), array, arg_joiner=" = ANY(", template="%(expressions)s)", output_field=BooleanField()))
