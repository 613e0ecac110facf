"""The fields by which a request says which hosts it means."""

from typing import Any

from rest_framework import serializers

from inventory.base.errors import InvalidInput
from inventory.policy.host_references import as_id
from inventory.policy.selectors import MAX_LENGTH, parse_selector

HOW_TO_NAME_A_HOST = "A host's id, SITE/NAME, or a name that only one host has."
# A site's name, a slash and a host's name.
MAX_REFERENCE_LENGTH = 63 + 1 + 253


class HostName(str):
    """This is a name that was given in place of a host's id, and has yet to be looked up."""


class HostReference(serializers.UUIDField):
    """This field takes a host's id or name, and shows an id. `host_ids` looks a name up, since that needs the actor."""

    default_error_messages = {"invalid": "Give a host's id, its name, or SITE/NAME."}

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, str) and 0 < len(data) <= MAX_REFERENCE_LENGTH:
            return as_id(data) or HostName(data)
        return super().to_internal_value(data)


class SelectorField(serializers.CharField):
    """This field takes a selector's text, and refuses one that is empty or malformed."""

    default_error_messages = {"blank": "The selector is empty. Give at least one term, such as site=ams."}

    def __init__(self, **options: Any) -> None:
        options.setdefault("help_text", "In place of `hosts`: terms that must all hold, such as `site=ams,gpus>0`.")
        super().__init__(max_length=MAX_LENGTH, **options)

    def to_internal_value(self, data: Any) -> str:
        text = super().to_internal_value(data)
        try:
            parse_selector(text)
        except InvalidInput as refusal:
            raise serializers.ValidationError(refusal.errors["selector"]) from None
        return text
