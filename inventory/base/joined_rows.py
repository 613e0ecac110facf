"""This module reads joined rows as model instances, for a query that runs so often that compiling it is the cost."""

from collections.abc import Mapping
from typing import Any

from django.db import connection
from django.db.models import Field, Model

from inventory.base.sql import run_sql


class JoinedRows:
    """This query takes its FROM clause as SQL, and selects every column of the model that each alias names."""

    def __init__(self, source: str, **models: type[Model]) -> None:
        self._tables = {alias: _Table(model) for alias, model in models.items()}
        columns = [f'{alias}."{field.column}"' for alias, table in self._tables.items() for field in table.fields]
        self._statement = f"SELECT {', '.join(columns)} {source}"

    def read(self, params: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Return each row's instances by alias. An outer join that matched nothing gives None."""
        return [self._split(row) for row in run_sql(self._statement, params)]

    def _split(self, row: tuple[Any, ...]) -> dict[str, Any]:
        instances, start = {}, 0
        for alias, table in self._tables.items():
            instances[alias] = table.instance(list(row[start : (start := start + len(table.fields))]))
        return instances


class _Table:
    def __init__(self, model: type[Model]) -> None:
        self._model = model
        self.fields = [field for field in model._meta.get_fields() if isinstance(field, Field) and field.concrete]
        self._names = [field.attname for field in self.fields]
        self._key = next(place for place, field in enumerate(self.fields) if field.primary_key)
        self._converted: list[tuple[int, Any]] = [
            (place, field) for place, field in enumerate(self.fields) if hasattr(field, "from_db_value")
        ]

    def instance(self, values: list[Any]) -> Model | None:
        if values[self._key] is None:
            return None
        for place, field in self._converted:
            values[place] = field.from_db_value(values[place], None, connection)
        return self._model.from_db(connection.alias, self._names, values)
