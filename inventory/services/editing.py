"""Applies validated values to a row, and says what changed."""

from typing import Any

from django.db.models import Model

from inventory import events
from inventory.base.encryption import MASK
from inventory.base.errors import InvalidInput


def require_free_name(model: type[Model], name: str | None, instance: Model | None = None, field: str = "name") -> None:
    holder = model._default_manager.filter(**{field: name}).first() if name else None
    if holder and holder != instance:
        raise InvalidInput({field: [f"{holder} exists already. Choose another name."]}, code="duplicate")


class Edit:
    """Remembers how the API showed a row, so that the edit's event can give each value before and after."""

    def __init__(self, row: Model) -> None:
        self.row = row
        self.before = events.serialize_unsaved(row)
        self.assigned: set[str] = set()

    def assign(self, values: dict[str, Any]) -> None:
        for field, value in values.items():
            if getattr(self.row, field) != value:
                setattr(self.row, field, value)
                self.assigned.add(field)

    def changes(self) -> dict[str, Any]:
        after = events.serialize_unsaved(self.row)
        shown = {
            field: {"before": self.before[field], "after": value}
            for field, value in after.items()
            if value != self.before[field]
        }
        return {field: {"before": MASK, "after": MASK} for field in self.assigned} | shown
