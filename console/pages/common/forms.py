"""These are the fields and base classes that the console's forms share."""

import json
import re
import secrets
from typing import Any

from django import forms

from console.queries.quorum_risk import for_people
from inventory.base.errors import MAX_CAUSES, InvalidInput, IronyardError, shortened

VERBATIM = {"spellcheck": "false", "autocomplete": "off", "autocapitalize": "off"}


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def plain_words(refusal: IronyardError) -> str:
    """Return the refusal as one text, for a place that has no field to put a message beside."""
    if isinstance(refusal, InvalidInput):
        named = {path.removeprefix("params.").replace("_", " "): each for path, each in refusal.errors.items()}
        return " ".join(f"{name.capitalize()}: {' '.join(messages)}" for name, messages in named.items())
    return for_people(refusal.detail)


class Form(forms.Form):
    # Fields that are folded away unless they hold something.
    advanced: tuple[str, ...] = ()
    # Fields that the template places by itself.
    apart: tuple[str, ...] = ()

    def add_error(self, field: str | None, error: Any) -> None:
        """Keep the messages few and short, since one may repeat what was typed."""
        refusal = error if isinstance(error, forms.ValidationError) else forms.ValidationError(error)
        if not hasattr(refusal, "error_dict"):
            error = [shortened(message) for message in refusal.messages[:MAX_CAUSES]]
        super().add_error(field, error)

    def field_of(self, path: str) -> str:
        """Return the name of the form field that a serializer's error is about."""
        return path.removeprefix("params.").partition(".")[0]

    def show_refusal(self, refusal: IronyardError) -> None:
        """Put each message beside its field, or above the form if it has none."""
        if not isinstance(refusal, InvalidInput):
            self.add_error(None, plain_words(refusal))
            return
        for path, messages in refusal.errors.items():
            name = self.field_of(path)
            if name in self.fields and not self[name].is_hidden:
                if name not in self.errors:
                    self.add_error(name, forms.ValidationError(messages))
            else:
                self.add_error(None, f"{name}: {' '.join(messages)}")

    @property
    def main_fields(self) -> list[forms.BoundField]:
        elsewhere = (*self.advanced, *self.apart, "typed_name")
        return [field for field in self.visible_fields() if field.name not in elsewhere]

    @property
    def advanced_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.advanced]

    @property
    def uses_advanced(self) -> bool:
        return any(field.errors or field.value() for field in self.advanced_fields)


class Document(forms.CharField):
    def __init__(self, label: str, help_text: str, rows: int = 3) -> None:
        widget = forms.Textarea({"rows": rows, **VERBATIM})
        super().__init__(label=label, help_text=help_text, required=False, strip=False, widget=widget)

    def to_python(self, value: Any) -> str:
        # Browsers send CRLF, which would break the first line of a script.
        text = (super().to_python(value) or "").replace("\r\n", "\n")
        return text if text.strip() else ""


class EmptyTextarea(forms.Textarea):
    """This widget never sends what was typed back to the browser."""

    def format_value(self, value: Any) -> None:
        return None


class SecretDocument(Document):
    """The server never sends it back, so the browser keeps the field when the form returns with errors."""

    def __init__(self, label: str, help_text: str, rows: int = 3) -> None:
        super().__init__(label, help_text, rows)
        self.widget = EmptyTextarea(self.widget.attrs | {"hx-preserve": "true"})


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise forms.ValidationError(f"This repeats the key {key}. Keep one.")
        mapping[key] = value
    return mapping


class JsonDocument(Document):
    def clean(self, value: Any) -> Any:
        try:
            return json.loads(super().clean(value) or "null", object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError):
            raise forms.ValidationError("This is not valid JSON.") from None


class Labels(Document):
    def __init__(self, help_text: str) -> None:
        super().__init__("Labels", help_text, 2)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(f"{key}={text}" for key, text in sorted(value.items())) if isinstance(value, dict) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)

    def clean(self, value: Any) -> dict[str, str]:
        labels: dict[str, str] = {}
        for number, line in enumerate(super().clean(value).splitlines(), 1):
            if not line.strip():
                continue
            key, equals, text = (part.strip() for part in line.partition("="))
            # One word alone is a label with no value.
            if not key or (not equals and re.search(r"[\s:,;]", key)):
                raise forms.ValidationError(f"Line {number} is not key=value. Write it as in role=db.")
            if key in labels:
                raise forms.ValidationError(f"Line {number} repeats the key {key}. A key has one value, so keep one.")
            labels[key] = text
        return labels


class Line(forms.CharField):
    """This field holds one line of text, which a browser must neither correct nor complete."""

    def __init__(self, label: str, help_text: str = "", *, example: str = "", required: bool = False) -> None:
        widget = forms.TextInput(VERBATIM | ({"placeholder": example} if example else {}))
        super().__init__(label=label, help_text=help_text, required=required, widget=widget)


class Words(Line):
    """This field holds a list on one line, with commas or spaces between its items."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(self.prepare_value(initial), data)

    def clean(self, value: Any) -> list[str]:
        return words_in(super().clean(value))


class Password(forms.CharField):
    def __init__(self, label: str, help_text: str = "", *, required: bool = False) -> None:
        widget = forms.PasswordInput({"autocomplete": "new-password"})
        super().__init__(label=label, help_text=help_text, required=required, strip=False, widget=widget)


class SkipChecks(forms.BooleanField):
    def __init__(self) -> None:
        super().__init__(
            label="Skip the checks",
            help_text="Only if a check of the image, its checksum, the root disk or the network data is wrong. "
            "A deployment that then fails leaves the machine with no running system.",
            required=False,
        )

    def clean(self, value: Any) -> bool | None:
        """Return None for an unticked box, so that it is left out of the params."""
        return super().clean(value) or None


def menu(label: str, help_text: str = "", choices: Any = ()) -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=forms.Select(choices=choices))


class ConfirmationForm(Form):
    """This form gets a new idempotency key each time it is shown, so that submitting it twice makes one request."""

    key = forms.CharField(
        widget=forms.HiddenInput,
        initial=lambda: secrets.token_urlsafe(16),
        error_messages={"required": "The form is incomplete. Open it again."},
    )

    def __init__(self, data: Any, *, name_to_type: str | None = None) -> None:
        super().__init__(data)
        self.name_to_type = name_to_type
        if name_to_type:
            self.fields["typed_name"] = forms.CharField(required=False, widget=forms.TextInput(VERBATIM))

    @property
    def general_errors(self) -> list[Any]:
        return [*self.non_field_errors(), *self["key"].errors]

    def clean_typed_name(self) -> str:
        if self.cleaned_data["typed_name"] != self.name_to_type:
            raise forms.ValidationError(f"Type {self.name_to_type} exactly, to confirm that you mean it.")
        return self.cleaned_data["typed_name"]
