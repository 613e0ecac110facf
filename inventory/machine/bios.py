"""Compares BIOS values as people type them with the text that Ironic keeps, and checks them against the registry."""

import re
from typing import Any

Value = str | int | bool

# Ironic's database keeps a boolean as 1 or 0.
_WORDS_FOR = {
    True: ("true", "enabled", "enable", "on", "yes", "1"),
    False: ("false", "disabled", "disable", "off", "no", "0"),
}
# `PasswordStatus` and `MinimumPasswordLength` are no secrets.
_SECRET_NAME = re.compile(r"(password|passphrase|secret)(salt|hash)?\d*$", re.IGNORECASE)


def is_secret_setting(name: str, attribute_type: str | None = None) -> bool:
    return attribute_type == "Password" or bool(_SECRET_NAME.search(name))


def as_text(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def same_value(wanted: Value, read: str, attribute_type: str | None = None) -> bool:
    """Return whether a setting has the wanted value. Only free text is compared letter for letter."""
    if attribute_type == "String":
        return as_text(wanted) == read
    if isinstance(wanted, bool) or attribute_type == "Boolean":
        return _as_boolean(wanted) is not None and _as_boolean(wanted) == _as_boolean(read)
    if attribute_type == "Integer" and _as_integer(wanted) is not None:
        return _as_integer(wanted) == _as_integer(read)
    return as_text(wanted).casefold() == read.casefold()


def typed_value(name: str, wanted: Value, entry: dict[str, Any]) -> Value:
    """Return the value in the type and spelling of the registry's entry, or raise ValueError if the BMC refuses it."""
    kind, text = entry.get("attribute_type"), as_text(wanted)
    if entry.get("read_only"):
        raise ValueError(f"The BIOS setting {name} is read-only.")
    if kind == "Enumeration" and (allowed := entry.get("allowable_values")):
        if text in allowed:
            return text
        if spelled := [each for each in allowed if same_value(wanted, str(each))]:
            return spelled[0]
        raise ValueError(f"The BIOS setting {name} cannot be {text}. Use one of {', '.join(map(str, allowed))}.")
    if kind == "Boolean":
        if (truth := _as_boolean(wanted)) is None:
            raise ValueError(f"The BIOS setting {name} cannot be {text}. Use true or false.")
        return truth
    if kind == "Integer":
        if (number := _as_integer(wanted)) is None:
            raise ValueError(f"The BIOS setting {name} cannot be {text}. Use a whole number.")
        _require_within(f"The BIOS setting {name}", number, entry.get("lower_bound"), entry.get("upper_bound"))
        return number
    if kind == "String":
        subject = f"The length of the BIOS setting {name}"
        _require_within(subject, len(text), entry.get("min_length"), entry.get("max_length"))
    return text if kind else wanted


def _require_within(subject: str, number: int, least: int | None, most: int | None) -> None:
    if least is not None and number < least:
        raise ValueError(f"{subject} must be at least {least}, not {number}.")
    if most is not None and number > most:
        raise ValueError(f"{subject} must be at most {most}, not {number}.")


def _as_boolean(value: Value) -> bool | None:
    return next((truth for truth, words in _WORDS_FOR.items() if as_text(value).lower() in words), None)


def _as_integer(value: Value) -> int | None:
    return int(value) if re.fullmatch(r"-?[0-9]{1,20}", as_text(value)) else None
