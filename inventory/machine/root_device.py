"""Translates root device hints, as Metal3 or Ironic spells them, into Ironic's form."""

from typing import Any

_METAL3_EXACT = {
    "deviceName": "name",
    "serialNumber": "serial",
    "wwnWithExtension": "wwn_with_extension",
    "wwnVendorExtension": "wwn_vendor_extension",
}
_IRONIC_EXACT = ("name", "by_path", "serial", "hctl", "wwn", "wwn_with_extension", "wwn_vendor_extension")
_SUBSTRING = ("model", "vendor")
_OPERATORS = ("s==", "s!=", "s>=", "s>", "s<=", "s<", "<in>", "<all-in>", "<or>")
_SIZE_OPERATORS = ("==", "!=", ">=", "<=", ">", "<", "=")
HINTS = (*_METAL3_EXACT, "minSizeGigabytes", *_IRONIC_EXACT, *_SUBSTRING, "size", "rotational")


def ironic_hints(hints: dict[str, Any]) -> dict[str, Any]:
    """Return the hints for `instance_info.root_device`. Raises ValueError for one that could pick the wrong disk."""
    translated: dict[str, Any] = {}
    for hint, value in hints.items():
        key, expression = _translate(hint, value)
        if key in translated:
            raise ValueError(f"{hint} repeats another hint. Give only one of them.")
        translated[key] = expression
    return translated


def _translate(hint: str, value: Any) -> tuple[str, Any]:
    if hint not in HINTS:
        raise ValueError(f"{hint} is not a root device hint. Use {', '.join(HINTS)}.")
    if hint == "rotational":
        if str(value).lower() not in ("true", "false"):
            raise ValueError("rotational must be true or false.")
        return hint, str(value).lower()
    if hint in ("size", "minSizeGigabytes"):
        return "size", _size(hint, value)
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{hint} must be text, and not empty.")
    value = value.strip()
    key = _METAL3_EXACT.get(hint, hint)
    if key == "name" and value.startswith("/dev/disk/by-path/"):
        key = "by_path"
    if value.split()[0] in _OPERATORS:
        return key, value
    if key == "name" and not value.startswith("/dev/"):
        raise ValueError(f"{hint} must be a device path, such as /dev/sda.")
    return key, f"<in> {value}" if key in _SUBSTRING else f"s== {value}"


def _size(hint: str, value: Any) -> int | str:
    operator, _, number = str(value).strip().rpartition(" ")
    known_operator = not operator or (hint == "size" and operator in _SIZE_OPERATORS)
    if not (known_operator and number.isascii() and number.isdigit() and len(number) < 10 and int(number) > 0):
        raise ValueError(f"{hint} must be a whole number of GiB, from 1 to 999999999.")
    if hint == "minSizeGigabytes":
        operator = ">="
    return f"{operator} {number}" if operator else int(number)
