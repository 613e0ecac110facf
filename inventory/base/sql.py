"""Runs the few statements that the ORM cannot express, or that run too often to be compiled each time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import connection, transaction

Rows = list[tuple[Any, ...]]
Params = Sequence[Any] | Mapping[str, Any] | None


def run_sql(statement: str, params: Params = None) -> Rows:
    """Run the statement on this thread's connection, and return its rows if it has any."""
    with connection.cursor() as cursor:
        cursor.execute(statement, params)
        return _rows(cursor)


def run_in_one_round_trip(statements: Sequence[str], params: Params = None) -> list[Rows]:
    """Run the statements in order, and return the rows of each. Each sees what was committed before it began."""
    with connection.cursor() as cursor:
        cursor.execute("; ".join(statements), params)
        results = [_rows(cursor)]
        while cursor.nextset():
            results.append(_rows(cursor))
        return results


@contextmanager
def one_snapshot() -> Iterator[None]:
    """Have the block's queries see the database as of one moment, unless a transaction has already begun."""
    if connection.in_atomic_block:
        yield
        return
    with transaction.atomic():
        run_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def _rows(cursor: Any) -> Rows:
    # `description` would tell too, but builds an object for each column.
    return [] if cursor.rownumber is None else cursor.fetchall()
