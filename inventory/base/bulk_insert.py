"""Makes and inserts many rows, where Django would spend most of the time on defaults and on building a statement."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import TypeVar

from django.db import connection
from django.db.models import JSONField, Model
from psycopg import sql

M = TypeVar("M", bound=Model)


def maker_of(model: type[M]) -> Callable[[], M]:
    """Return a function that does what `model()` does, and works out only once each default that never changes."""
    fields = model._meta.concrete_fields
    defaults = [field.get_default() for field in fields]
    computed = [
        (position, field.default)
        for position, field in enumerate(fields)
        if field.has_default() and callable(field.default)
    ]

    def make() -> M:
        values = defaults.copy()
        for position, default in computed:
            values[position] = default()
        return model(*values)

    return make


@contextmanager
def copying(model: type[M]) -> Iterator[Callable[[M], None]]:
    """Yield a function that inserts an instance through PostgreSQL's COPY. The block must make no query.

    An instance does not learn an id that the database gives. Apart from JSON, each value must be one that psycopg can
    write, and each related object must have been saved before it was assigned.
    """
    fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
    values_of = attrgetter(*(field.attname for field in fields))
    encoders = [
        (position, (field.encoder or json.JSONEncoder)().encode)
        for position, field in enumerate(fields)
        if isinstance(field, JSONField)
    ]
    columns = sql.SQL(", ").join(sql.Identifier(str(field.column)) for field in fields)
    statement = sql.SQL("COPY {} ({}) FROM STDIN").format(sql.Identifier(model._meta.db_table), columns)
    alias = connection.alias

    def insert(instance: M) -> None:
        row = list(values_of(instance))
        for position, encode in encoders:
            # Most are empty, and starting the encoder costs more than the rest of a column.
            if (value := row[position]) is not None:
                row[position] = "{}" if value == {} else "[]" if value == [] else encode(value)
        copy.write_row(row)
        instance._state.adding, instance._state.db = False, alias

    with connection.wrap_database_errors, connection.cursor() as cursor, cursor.copy(statement) as copy:
        yield insert


def copy_rows(instances: Sequence[Model]) -> None:
    """Insert instances of one model in their order, as `copying` does."""
    if instances:
        with copying(type(instances[0])) as insert:
            for instance in instances:
                insert(instance)
