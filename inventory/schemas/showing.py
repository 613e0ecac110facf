"""Showing an object as the REST framework would, without its work for each value. Every event does this."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from operator import attrgetter
from typing import Any

from django.db.models import Model
from rest_framework import serializers
from rest_framework.fields import SkipField


def _time(value: datetime) -> str:
    return value.astimezone(UTC).isoformat().replace("+00:00", "Z")


_PLAIN: dict[Any, Callable[[Any], Any]] = {
    serializers.CharField.to_representation: str,
    serializers.UUIDField.to_representation: str,
    serializers.IntegerField.to_representation: int,
    serializers.BooleanField.to_representation: bool,
    serializers.DateTimeField.to_representation: _time,
}


def _reader(field: serializers.Field) -> Callable[[Any], Any]:
    is_plain = len(field.source_attrs) == 1 and type(field).get_attribute is serializers.Field.get_attribute
    return attrgetter(field.source_attrs[0]) if is_plain else field.get_attribute


class QuickToShow(serializers.Serializer):
    """For a schema of a model's fields and properties. It calls no method that a `source` names."""

    def to_representation(self, instance: Any) -> dict[str, Any]:
        if not isinstance(instance, Model):
            return super().to_representation(instance)
        form = {}
        for name, read, show in self._plan:
            try:
                value = read(instance)
            except SkipField:
                continue
            form[name] = None if value is None else show(value)
        return form

    @cached_property
    def _plan(self) -> list[tuple[str, Callable[[Any], Any], Callable[[Any], Any]]]:
        return [
            (name, _reader(field), _PLAIN.get(type(field).to_representation, field.to_representation))
            for name, field in self.fields.items()
            if not field.write_only
        ]
