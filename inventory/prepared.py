"""Queries that run for every step of every operation. Django compiles each once, and PostgreSQL plans it once.

Building a query costs Django several times what running it does.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import count
from typing import Any, Generic, TypeVar

import psycopg
from django.core.exceptions import ObjectDoesNotExist
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Expression, Field, Func, Model, QuerySet
from django.db.models.query import ModelIterable, get_related_populators

T = TypeVar("T")


def run(sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
    """On Django's connection, and in its transaction. The places in `sql` are $1, $2 and so on."""
    database = connections[DEFAULT_DB_ALIAS]
    database.validate_no_broken_transaction()
    database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    if database.queries_logged:
        database.queries_log.append({"sql": sql, "time": "0"})
    with database.wrap_database_errors, psycopg.RawCursor(database.connection) as cursor:
        cursor.execute(sql, values, prepare=True)
        return cursor.fetchall() if cursor.rownumber is not None else []


class _Place(Expression):
    def __init__(self, number: int) -> None:
        super().__init__(output_field=Field())
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return f"${self.number}", []


class AnyOf(Func):
    """For `__in`, with an argument that is a list."""

    template = "(SELECT unnest(%(expressions)s::%(of)s[]))"


class Prepared(Generic[T]):
    """`build` makes a queryset, or its `values_list`, and may compare each of its arguments with a column."""

    def __init__(self, build: Callable[..., QuerySet[Any, T]]) -> None:
        self._build = build

    def __call__(self, *values: Any) -> list[T]:
        sql, convert = self._compiled
        return convert(run(sql, values))

    def first(self, *values: Any) -> T | None:
        return next(iter(self(*values)), None)

    @cached_property
    def _compiled(self) -> tuple[str, Callable[[list[Any]], list[Any]]]:
        queryset: Any = self._build(*map(_Place, range(1, self._build.__code__.co_argcount + 1)))
        compiler = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
        sql = connection.ops.compose_sql(*compiler.as_sql())  # type: ignore[attr-defined]
        columns = [column for column, *_ in compiler.select[: compiler.col_count]]
        converters = compiler.get_converters(columns)
        if queryset._iterable_class is not ModelIterable:
            return sql, lambda rows: list(map(tuple, compiler.apply_converters(rows, converters)))
        names = [columns[place].target.attname for place in compiler.klass_info["select_fields"]]
        related = get_related_populators(compiler.klass_info, compiler.select, DEFAULT_DB_ALIAS)  # type: ignore[call-arg]

        def instance_of(row: list[Any]) -> Model:
            instance = queryset.model.from_db(DEFAULT_DB_ALIAS, names, row[: len(names)])
            for populator in related:
                populator.populate(row, instance)
            return instance

        return sql, lambda rows: list(map(instance_of, compiler.apply_converters(rows, converters)))


def update(row: Model, *names: str) -> None:
    """As `row.save()` of these fields, or of all, for a row that the caller has locked."""
    sql, fields = _update_of(type(row), names)
    if not run(sql, [*_stored(row, fields), row.pk]):
        raise ObjectDoesNotExist(f"{row} is gone.")


def insert(row: Model) -> None:
    """As `row.save()` of a new row."""
    sql, fields = _insert_of(type(row), row.pk is not None)
    row.pk = run(sql, _stored(row, fields))[0][0]
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def _stored(row: Model, fields: Iterable[Field]) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    row._prepare_related_fields_for_save("save")  # type: ignore[attr-defined]
    return [field.get_db_prep_save(getattr(row, field.attname), database) for field in fields]


@cache
def _update_of(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[Field]]:
    every = {field.name: field for field in model._meta.concrete_fields if not field.primary_key}
    fields = [every[name] for name in names or every]
    assignments = ", ".join(f'"{field.column}" = ${number}' for field, number in zip(fields, count(1)))
    where = f'"{model._meta.pk.column}" = ${len(fields) + 1}'
    return f'UPDATE "{model._meta.db_table}" SET {assignments} WHERE {where} RETURNING 1', fields


@cache
def _insert_of(model: type[Model], has_key: bool) -> tuple[str, list[Field]]:
    fields = [field for field in model._meta.concrete_fields if has_key or not field.primary_key]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    places = ", ".join(f"${number}" for number in range(1, len(fields) + 1))
    return (
        f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({places}) RETURNING "{model._meta.pk.column}"',
        fields,
    )
