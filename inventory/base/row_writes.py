"""This module writes model instances, for a statement that runs so often that compiling it is the cost."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model

from inventory.base.sql import run_sql


def insert_row(instance: Model, *, then: str) -> None:
    """Insert the instance, and run the statement `then` in the same round trip. The instance does not learn its id."""
    statement, fields = _insert(type(instance))
    run_sql(f"{statement}; {then}", _values(instance, fields))


def update_rows(instances: Sequence[Model], names: tuple[str, ...]) -> None:
    """Store these fields of each instance, in one round trip. The caller holds a lock that keeps the rows there."""
    statement, fields = _update(type(instances[0]), names)
    values = [value for instance in instances for value in _values(instance, fields)]
    run_sql("; ".join([statement] * len(instances)), values)


@cache
def _insert(model: type[Model]) -> tuple[str, list[Field]]:
    fields = [field for field in model._meta.fields if not field.primary_key]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    return f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES ({", ".join(["%s"] * len(fields))})', fields


@cache
def _update(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[Field]]:
    by_name, key = {field.name: field for field in model._meta.fields}, model._meta.pk
    fields = [by_name[name] for name in names]
    assigned = ", ".join(f'"{field.column}" = %s' for field in fields)
    return f'UPDATE "{model._meta.db_table}" SET {assigned} WHERE "{key.column}" = %s', [*fields, key]


def _values(instance: Model, fields: Sequence[Field]) -> list[Any]:
    database = connections[DEFAULT_DB_ALIAS]
    return [field.get_db_prep_save(getattr(instance, field.attname), database) for field in fields]
