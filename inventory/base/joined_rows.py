"""This module reads joined rows as model instances, for a query that runs so often that compiling it is the cost."""

from collections.abc import Collection, Sequence
from typing import Any

from django.db import connection
from django.db.models import Field, Model

from inventory.base.prepared import Lookup
from inventory.base.sql import Rows


class JoinedRows:
    """This query takes its FROM clause as SQL, and selects the columns of the model that each alias names.

    `only` names the fields to read, for those aliases that need only a few. The others are deferred.
    """

    def __init__(
        self, name: str, source: str, only: dict[str, Collection[str]] | None = None, **models: type[Model]
    ) -> None:
        self._tables = {alias: _Table(model, (only or {}).get(alias)) for alias, model in models.items()}
        columns = [f'{alias}."{field.column}"' for alias, table in self._tables.items() for field in table.fields]
        self.lookup = Lookup(name, f"SELECT {', '.join(columns)} {source}")

    def instances(self, rows: Rows) -> dict[str, dict[Any, Any]]:
        """Return each alias's instances by primary key, in the order of the rows. Each is built only once."""
        found, start = {}, 0
        for alias, table in self._tables.items():
            end = start + len(table.fields)
            distinct = {key: row[start:end] for row in rows if (key := row[start + table.key]) is not None}
            found[alias] = {key: table.instance(values) for key, values in distinct.items()}
            start = end
        return found


class _Table:
    def __init__(self, model: type[Model], only: Collection[str] | None) -> None:
        self._model = model
        fields = [field for field in model._meta.get_fields() if isinstance(field, Field)]
        stored = [field for field in fields if field.concrete and not field.many_to_many]
        self.fields = [field for field in stored if only is None or field.primary_key or field.name in only]
        self.key = next(place for place, field in enumerate(self.fields) if field.primary_key)
        self._names = [field.attname for field in self.fields]
        self._converted: list[tuple[int, Any]] = [
            (place, field) for place, field in enumerate(self.fields) if hasattr(field, "from_db_value")
        ]

    def instance(self, stored: Sequence[Any]) -> Model:
        values = list(stored)
        for place, field in self._converted:
            values[place] = field.from_db_value(values[place], None, connection)
        return self._model.from_db(connection.alias, self._names, values)
