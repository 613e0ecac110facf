"""Keeps PostgreSQL's planner from choosing a slow plan because its statistics are out of date."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection
from django.db.models import Model

# A smaller change is left to autovacuum.
MANY_ROWS = 200


@contextmanager
def index_scans_only() -> Iterator[None]:
    """Plan the block's queries with plain index scans. Use it inside a transaction."""
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")
        yield
        cursor.execute("SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL enable_bitmapscan TO DEFAULT")


def analyze_after_writing(rows: int, *models: type[Model]) -> None:
    """Refresh the statistics of those tables for which this many rows are a large change.

    Call it in the transaction that wrote them. Every process then drops its plans at the commit that shows the rows.
    """
    if rows < MANY_ROWS:
        return
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT oid::regclass::text FROM pg_class WHERE oid = ANY(%s::text[]::regclass[]) AND reltuples < %s",
            [[model._meta.db_table for model in models], rows * 10],
        )
        if tables := [name for (name,) in cursor.fetchall()]:
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {', '.join(tables)}")
