"""What all serializers share: strict validation, common fields, and errors in one shape."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, ClassVar
from urllib.parse import urlsplit

from django.core.validators import RegexValidator
from django.db.models import Model
from rest_framework import serializers
from rest_framework.utils.html import is_html_input

from inventory.base.error_causes import plain_cause
from inventory.base.errors import InvalidInput
from inventory.serializers.limits import oversized

MAX_NESTING = 32
WHOLE_REQUEST = "non_field_errors"


class StrictSerializer(serializers.Serializer):
    """Refuses unknown fields, since a misspelt `protected` must not pass for a set one."""

    # Fields for which null clears the value.
    null_as: ClassVar[dict[str, Any]] = {}

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and not is_html_input(data):
            if unknown := [key for key in data if key not in self.fields]:
                known = ", ".join(name for name, field in self.fields.items() if not field.read_only)
                message = f"This field is not known. The fields are {known}." if known else "This takes no fields."
                raise serializers.ValidationError({key: [message] for key in unknown})
            data = {key: self.null_as.get(key) if value is None else value for key, value in data.items()}
        return super().to_internal_value(data)

    def current(self, attrs: dict[str, Any], field: str, default: Any = None) -> Any:
        """Return the value that the field has once this input is applied."""
        return attrs[field] if field in attrs else getattr(self.instance, field, default)


def validate(
    serializer_class: type[StrictSerializer], data: Any, instance: Model | None = None, prefix: str = ""
) -> dict[str, Any]:
    """Validate `data` and return its clean values. With an instance it is an edit, and any field may be left out."""
    if not isinstance(data, Mapping):
        raise InvalidInput({prefix or WHOLE_REQUEST: ["Send a JSON object."]})
    return validate_with(serializer_class(instance, data=data, partial=instance is not None), data, prefix)


def validate_with(serializer: StrictSerializer, data: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Validate `data` with a serializer that is ready for it. The serializer keeps no result, so it can be reused."""
    if excess := oversized(serializer, data):
        raise InvalidInput({reduce(_joined, excess[0], prefix) or WHOLE_REQUEST: [excess[1]]})
    errors: dict[str, list[str]] = {}
    for field, value in data.items():
        if cause := _unstorable(field) or _unstorable(value):
            errors[_joined(prefix, ascii(field)[1:-1])] = [cause]
    if not errors:
        try:
            return dict(serializer.run_validation(data))
        except serializers.ValidationError as refusal:
            for field, message in _flattened(refusal.detail, prefix):
                errors.setdefault(field or WHOLE_REQUEST, []).append(message)
    raise InvalidInput(errors)


def _unstorable(value: Any, depth: int = 0) -> str | None:
    if depth > MAX_NESTING:
        return f"This is nested more than {MAX_NESTING} levels deep."
    if isinstance(value, str):
        whole = value.isascii() or value.encode(errors="ignore").decode() == value
        return None if whole and "\0" not in value else "This holds a NUL or a broken character."
    if isinstance(value, float) and not math.isfinite(value):
        return "A number must be finite."
    parts = [*value, *value.values()] if isinstance(value, Mapping) else value if isinstance(value, list) else []
    return next(filter(None, (_unstorable(part, depth + 1) for part in parts)), None)


def _joined(prefix: str, key: object) -> str:
    return prefix if key == WHOLE_REQUEST else f"{prefix}.{key}" if prefix else str(key)


def _flattened(errors: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(errors, Mapping):
        for key, nested in errors.items():
            yield from _flattened(nested, _joined(path, key))
        return
    for position, nested in enumerate(errors):
        if isinstance(nested, str):
            yield path, str(nested)
        else:
            yield from _flattened(nested, _joined(path, position))


class NameField(serializers.CharField):
    """A name that is also fit for a URL and for a Kubernetes label."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=63, **options)
        message = "Use letters, digits, '-', '_' and '.', starting and ending with a letter or a digit."
        self.validators.append(RegexValidator(r"^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$", message))


class ByName(serializers.SlugRelatedField):
    """A reference to another object by its name."""

    def __init__(self, model: type[Model], **options: Any) -> None:
        kind = "Ironic" if model.__name__ == "Ironic" else model.__name__.lower()
        messages: dict[str, Any] = {
            "does_not_exist": f"There is no {kind} named {{value}}.",
            "invalid": f"Give the {kind}'s name.",
        }
        super().__init__(slug_field="name", queryset=model._default_manager.all(), error_messages=messages, **options)


class UrlField(serializers.CharField):
    def __init__(self, schemes: tuple[str, ...] = ("http", "https"), **options: Any) -> None:
        self.schemes = schemes
        super().__init__(**options)

    def to_internal_value(self, data: Any) -> str:
        text = super().to_internal_value(data)
        try:
            url = urlsplit(text)
            well_formed = url.port != 0 and bool(url.path if url.scheme == "file" else url.hostname)
        except ValueError:
            raise serializers.ValidationError("The host or port is malformed. IPv6 needs brackets.") from None
        if url.scheme not in self.schemes or not well_formed or " " in text or not text.isprintable():
            starts = " or ".join(f"{scheme}://" for scheme in self.schemes)
            raise serializers.ValidationError(f"Give a whole URL with no spaces, starting with {starts}.")
        if "@" in url.netloc:
            raise serializers.ValidationError("Leave the user name and password out of the URL.")
        return text


class SecretField(serializers.CharField):
    def __init__(self, max_length: int = 1000, **options: Any) -> None:
        super().__init__(
            write_only=True,
            required=False,
            allow_blank=True,
            trim_whitespace=False,
            max_length=max_length,
            style={"input_type": "password"},
            **options,
        )


class ErrorSerializer(serializers.Serializer):
    code = serializers.CharField()
    detail = serializers.CharField()


class ErrorField(ErrorSerializer):
    """The `error_code` and `error_detail` columns as one object, or null."""

    cause = serializers.CharField(allow_null=True, help_text="In plain words, if Ironic's text in `detail` is known.")

    def __init__(self, *args: Any, **options: Any) -> None:
        options.update(read_only=True, allow_null=True)
        super().__init__(*args, **options)

    def get_attribute(self, instance: Any) -> dict[str, str | None] | None:
        if not instance.error_code:
            return None
        detail = instance.error_detail
        return {"code": instance.error_code, "detail": detail, "cause": plain_cause(detail)}
