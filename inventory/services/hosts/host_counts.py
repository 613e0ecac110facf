"""Counts hosts exactly, by reading one of those that are alike and each one that has changed since it was counted.

One statement reads the counts, the changes and the hosts, so its answer is that of one moment.
"""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple, Self

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import Count, DateTimeField, Min, QuerySet, Value
from django.db.models.functions import Cast
from psycopg.postgres import types

from inventory.models import ChangedHost, Host, HostCount
from inventory.policy.access import Actor
from inventory.policy.host_facts import OLDEST_READING, Facts, joined

# With more changes than this, as just after an import, it is quicker to read every host.
MOST_CHANGES = 5000

# Arrays and lateral subqueries leave the planner no choice that is slow when its statistics are out of date. The
# caller's query of hosts runs once for each example, and the inner WITH leaves it no other host to read.
_ALIKE = """
    WITH changed AS (SELECT ARRAY(SELECT DISTINCT * FROM ({changed}) AS changed) AS ids),
    lost AS (
        SELECT count_id, count(*) AS hosts FROM inventory_countedhost
        WHERE id = ANY((SELECT ids FROM changed)::uuid[]) GROUP BY count_id
    ),
    counts (id, hosts, read_at, {facts}) AS NOT MATERIALIZED ({counts}),
    alike (example, hosts, read_at, counts) AS (
        SELECT (SELECT example FROM inventory_hostcount WHERE id = min(counts.id)), sum(hosts), min(read_at), {ids}
        FROM counts WHERE id NOT IN (SELECT count_id FROM lost) GROUP BY {facts}
        UNION ALL
        SELECT other.id, counts.hosts - lost.hosts, other.read_at, counts.id::text
        FROM lost, LATERAL (SELECT * FROM counts WHERE id = lost.count_id OFFSET 0) AS counts, LATERAL (
            SELECT id, read_at FROM inventory_countedhost
            WHERE count_id = lost.count_id AND id <> ALL((SELECT ids FROM changed)::uuid[]) ORDER BY read_at LIMIT 1
        ) AS other
        UNION ALL
        SELECT unnest(ids), 1, NULL, NULL FROM changed
    )
    SELECT alike.hosts, LEAST(alike.read_at, host.read_at), alike.counts, host.*
    FROM (SELECT * FROM alike OFFSET 0) AS alike, LATERAL (
        WITH inventory_host AS (SELECT * FROM inventory_host WHERE id = alike.example OFFSET 0)
        SELECT * FROM ({hosts}) AS host (read_at) OFFSET 0
    ) AS host
"""


class Group(NamedTuple):
    """Some hosts that agree in the values asked for. Several groups may have the same values."""

    values: tuple[Any, ...]
    hosts: int
    oldest_read_at: datetime | None
    # The ids of the `HostCount` rows that hold them, with commas between, if those were asked for and were used.
    counts: str | None = None


@dataclass(frozen=True, eq=False)
class CountableHosts:
    """Some hosts, with the facts that their filters read. Where those are not known, counting reads every host."""

    hosts: QuerySet[Host]
    facts: Facts = None
    # These hold all the hosts. Every host in them meets any filter whose fact is not named.
    counts: QuerySet[HostCount] = field(default_factory=HostCount.objects.all)

    @classmethod
    def visible_to(cls, actor: Actor) -> Self:
        return cls(actor.visible(Host.objects.all()), frozenset(), actor.visible(HostCount.objects.all()))

    def narrowed(self, hosts: QuerySet[Host], facts: Iterable[str] | None) -> Self:
        """Return those that are left by further filters, which read these facts."""
        return replace(self, hosts=hosts, facts=joined(self.facts, facts))

    def count_by(self, *columns: Any, facts: Iterable[str] | None) -> Counter[tuple[Any, ...]]:
        """Return how many hosts have each combination of values. `facts` are those that the columns read."""
        found: Counter[tuple[Any, ...]] = Counter()
        for group in self.groups(*columns, facts=facts):
            found[group.values] += group.hosts
        return found

    def count_by_facts(self, *facts: str) -> Counter[tuple[Any, ...]]:
        """Return the same for facts that are fields of a host."""
        return self.count_by(*facts, facts=facts)

    def groups(
        self,
        *columns: Any,
        facts: Iterable[str] | None,
        with_times: bool = False,
        with_counts: bool = False,
        exceptions: Iterable[QuerySet[Any, Any]] = (),
    ) -> list[Group]:
        """Return the hosts in groups that agree in the columns, which read `facts`.

        `exceptions` give the ids of the few hosts whose values also depend on something else.
        """
        hosts, read = self.hosts.order_by(), joined(self.facts, facts, {"state"})
        changed = ChangedHost.objects.values("host_id").union(*exceptions, all=True)
        if read is None or changed[MOST_CHANGES:].exists():
            times = [Min(OLDEST_READING)] if with_times else []
            totals = {f"total_{place}": total for place, total in enumerate([Count("*"), *times])}
            totalled, width = hosts.values_list(*columns).annotate(**totals), len(columns)
            return [Group(row[:width], row[width], row[-1] if with_times else None) for row in totalled]
        time = OLDEST_READING if with_times else Cast(Value(None), DateTimeField())
        queries = {
            "changed": changed,
            "counts": self.counts.values_list("pk", "hosts", "read_at", *sorted(read)),
            "hosts": hosts.values_list(time, *columns),
        }
        try:
            compiled = {name: each.query.sql_with_params() for name, each in queries.items()}
        except EmptyResultSet:
            return []
        statement = _ALIKE.format(
            **{name: sql for name, (sql, _) in compiled.items()},
            facts=", ".join(sorted(read)),
            ids="string_agg(id::text, ',')" if with_counts else "NULL",
        )
        rows = _rows_of(statement, [param for _, params in compiled.values() for param in params])
        return [
            Group(tuple(values), count, oldest if with_times else None, (counts or "") if with_counts else None)
            for count, oldest, counts, _, *values in rows
        ]


def _rows_of(statement: str, params: list[Any]) -> list[list[Any]]:
    """Run the statement, and decode its JSON, which Django leaves to a model's fields."""
    with connection.cursor() as cursor:
        cursor.execute(statement, params)
        is_json = [column.type_code == types["jsonb"].oid for column in cursor.description]
        return [
            [json.loads(value) if decode and value else value for decode, value in zip(is_json, row, strict=True)]
            for row in cursor.fetchall()
        ]
