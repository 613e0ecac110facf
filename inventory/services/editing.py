"""Applying checked values to a row, and saying what changed."""

from typing import Any

from django.db.models import Model

from inventory import events
from inventory.encryption import MASK
from inventory.errors import InvalidInput


def require_free_name(model: type[Model], name: str | None, instance: Model | None = None, field: str = "name") -> None:
    holder = model._default_manager.filter(**{field: name}).first() if name else None
    if holder and holder != instance:
        raise InvalidInput({field: [f"{holder} exists already. Choose another name."]}, code="duplicate")


class Edit:
    """Remembers a row's public form, so that its event can tell before from after."""

    def __init__(self, row: Model) -> None:
        self.row = row
        self.before = events.public_form(row)
        self.assigned: set[str] = set()

    def assign(self, values: dict[str, Any]) -> None:
        for field, value in values.items():
            if getattr(self.row, field) != value:
                setattr(self.row, field, value)
                self.assigned.add(field)

    def changes(self) -> dict[str, Any]:
        after = events.public_form(self.row)
        shown = {
            field: {"before": self.before[field], "after": value}
            for field, value in after.items()
            if value != self.before[field]
        }
        return {field: {"before": MASK, "after": MASK} for field in self.assigned} | shown
