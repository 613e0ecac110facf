"""Prepared statements, for the few queries that PostgreSQL takes longer to plan than to run.

Django can only prepare every statement or none, and a plan that is kept suits only a lookup by a key.
"""

from dataclasses import dataclass
from itertools import count
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from django.db import NotSupportedError, connection

from inventory.base.sql import Rows, run_in_one_round_trip


@dataclass(frozen=True, eq=False)
class Lookup:
    """This query takes one key, which its SQL calls `$1`."""

    name: str
    sql: str


# For each open connection, the name under which it has prepared each lookup. A rollback does not drop them.
_prepared: WeakKeyDictionary[Any, dict[Lookup, str]] = WeakKeyDictionary()
_serial = count()


def look_up(key: UUID | str | int, *lookups: Lookup, after: str = "") -> list[Rows]:
    """Return the rows of each lookup, in one round trip. The statement `after` runs first, and may use `%(key)s`."""
    connection.ensure_connection()
    names = _prepared.setdefault(connection.connection, {})
    for lookup in lookups:
        if lookup not in names:
            names[lookup] = _prepare(lookup)
    statements = [after] * bool(after) + [f"EXECUTE {names[lookup]}(%(key)s)" for lookup in lookups]
    try:
        return run_in_one_round_trip(statements, {"key": key})[-len(lookups) :]
    except NotSupportedError:
        # A migration has changed a column's type, after which PostgreSQL refuses the statement for good.
        names.clear()
        raise


def _prepare(lookup: Lookup) -> str:
    name = f"{lookup.name}_{next(_serial)}"
    with connection.wrap_database_errors:
        connection.connection.execute(f"PREPARE {name} AS {lookup.sql}")
    return name
