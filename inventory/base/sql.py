"""Runs the few statements that the ORM cannot express."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import connection


def run_sql(statement: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> list[tuple[Any, ...]]:
    """Run the statement on this thread's connection, and return its rows if it has any."""
    with connection.cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.fetchall() if cursor.description else []
