"""Limits the size of a request's body. These checks only count, so they run before any item is validated."""

from collections.abc import Iterator, Mapping
from typing import Any

from rest_framework import serializers

MAX_VALUES = 200_000
MAX_FIELDS = 200
# This holds for each list or map whose field has no `max_length` of its own.
MAX_ENTRIES = 10_000

Path = tuple[Any, ...]


def oversized(serializer: serializers.Serializer, data: Mapping[str, Any]) -> tuple[Path, str] | None:
    """Return the path of the first part that is too large, with the cause."""
    if found := next(_too_many_entries(serializer, data, ()), None):
        return found
    count, unopened = 0, list[Any]([data])
    while unopened:
        container = unopened.pop()
        if (count := count + len(container)) > MAX_VALUES:
            return (), f"Send at most {MAX_VALUES:,} values, counting those inside lists and objects."
        parts = container.values() if isinstance(container, Mapping) else container
        unopened += [part for part in parts if isinstance(part, list | dict)]
    return None


def _too_many_entries(field: Any, value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if not isinstance(value, list | Mapping) or field.read_only:
        return
    if isinstance(field, serializers.Serializer) and isinstance(value, Mapping):
        if len(value) > MAX_FIELDS:
            yield path, f"Give at most {MAX_FIELDS} fields. This has {len(value):,}."
        for name in value:
            if not isinstance(value[name], str) and name in field.fields:
                yield from _too_many_entries(field.fields[name], value[name], (*path, name))
    elif isinstance(field, serializers.ListField | serializers.ListSerializer | serializers.DictField):
        limit = getattr(field, "max_length", None) or MAX_ENTRIES
        if len(value) > limit:
            yield path, f"Give at most {limit:,} entries. This has {len(value):,}."
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _too_many_entries(field.child, item, (*path, key))
