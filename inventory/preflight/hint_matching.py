"""Root device hints, in Ironic's form, are compared with a disk as ironic-python-agent compares them."""

import operator
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

GIB = 2**30
_SHORT_WWN = len("0x") + 16

Disk = dict[str, Any]

_TEXT_OPERATORS: dict[str, Callable[[str, str], bool]] = {
    "s==": operator.eq,
    "s!=": operator.ne,
    "s>=": operator.ge,
    "s>": operator.gt,
    "s<=": operator.le,
    "s<": operator.lt,
    "<in>": operator.contains,
    "<or>": operator.eq,
}
_SIZE_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    "": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    # In Ironic's grammar, one equals sign means "at least".
    "=": operator.ge,
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
}


def matches(disk: Disk, hints: dict[str, Any]) -> bool | None:
    """Return whether the disk matches the hints, or None if that depends on something that the inventory lacks."""
    answers = [_matches_hint(disk, hint, str(value).strip().lower()) for hint, value in hints.items()]
    if False in answers:
        return False
    return None if None in answers else True


def operator_and_values(expression: str) -> tuple[str, list[str]]:
    first, _, rest = expression.partition(" ")
    if first == "<or>":
        return first, [value.strip() for value in rest.split(first)]
    is_operator = first.startswith(("<", ">", "=", "!=", "s==", "s!=", "s<", "s>"))
    return (first, [rest.strip()]) if is_operator else ("s==", [expression])


def _matches_hint(disk: Disk, hint: str, expression: str) -> bool | None:
    if hint not in disk:
        return None
    if hint == "rotational":
        return str(disk[hint]).lower() == expression if expression in ("true", "false") else None
    if hint == "size":
        sign, _, number = expression.rpartition(" ")
        # The agent does not round, so a disk of 447.1 GiB does not have the size 447.
        readable = sign in _SIZE_OPERATORS and number.isdecimal()
        return _SIZE_OPERATORS[sign](disk[hint] / GIB, float(number)) if readable else None
    sign, values = operator_and_values(expression)
    if sign not in _TEXT_OPERATORS:
        return None
    reported = str(disk[hint]).strip().lower()
    if reported and any(_TEXT_OPERATORS[sign](quote(reported), quote(value)) for value in values):
        return True
    # The agent also tries udev's spellings of these two, which its inventory leaves out.
    may_be_udevs = {"serial": _may_be_udevs_serial, "wwn": _may_be_udevs_wwn}.get(hint)
    if may_be_udevs and (sign not in ("s==", "<or>") or any(may_be_udevs(disk, value) for value in values)):
        return None
    return False


def _text(disk: Disk, key: str) -> str:
    return str(disk.get(key) or "").strip().lower()


def _may_be_udevs_serial(disk: Disk, value: str) -> bool:
    """Return whether the value may be udev's serial, which has the model in front or, for SCSI, is the WWN."""
    serial = "_".join(_text(disk, "serial").split())
    wwn = (_text(disk, "wwn_with_extension") or _text(disk, "wwn")).removeprefix("0x")
    return bool(serial and re.search(rf"(^|_){re.escape(serial)}($|[_-])", value)) or bool(wwn and wwn in value)


def _may_be_udevs_wwn(disk: Disk, value: str) -> bool:
    """Return whether the value may be udev's WWN, which is only the first 64 bits of the one that lsblk gives."""
    wwn = _text(disk, "wwn")
    return wwn == value[:_SHORT_WWN] or value == wwn[:_SHORT_WWN]
