"""Finds the marks `running` and `protected` wherever a file has put them. A missed one lets a server be erased."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from inventory.formats import fields

RUNNING_STATES = {
    "provisioned",
    "externallyprovisioned",
    "active",
    "rescue",
    "deployed",
    "running",
    "inservice",
    "inuse",
    "production",
}
_ANYWHERE = {
    "running": "running",
    "externallyprovisioned": "running",
    "protected": "protected",
    "provisionstate": "state",
    "provisioningstate": "state",
}
# Further down, these words are as often about something else.
_ON_THE_HOST = (
    _ANYWHERE
    | dict.fromkeys(("provisioned", "deployed", "inservice", "inuse", "isrunning"), "running")
    | {"isprotected": "protected", "state": "state", "status": "state"}
)
# Their keys are the user's own words, or another program's.
_FREE_FORM = re.compile(
    r".*(labels?|annotations)|networkconfig|.*networkdata|nodenetwork|status|hardware|managedfields"
)
_LIKE_A_MARK = re.compile(r".*(running|protected|provisioned)|extern.*prov.*")


@lru_cache(maxsize=1024)
def key_of(title: str) -> str:
    # "BMC IP (required)", "# Name", "MAC:", "Running? (y/n)"
    hints = r"\((required|optional|y/n|yes/no|true/false)\)"
    return re.sub(hints + r"|[-_.\s#*/()?\u200b\ufeff]|:\s*$", "", title[:100].lower())


def looks_like_a_mark(key: str) -> bool:
    return bool(_LIKE_A_MARK.fullmatch(key))


def marks_in(entry: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each field that the entry marks, with the value as written. A false mark is left to its own reader."""
    return _marks_in(entry, _ON_THE_HOST)


def _marks_in(mapping: dict[str, Any], known: dict[str, str]) -> Iterator[tuple[str, Any]]:
    for title, value in mapping.items():
        key = key_of(title)
        field = known.get(key) or ("running" if key.startswith("externallyprov") else None)
        if isinstance(value, dict):
            if not _FREE_FORM.fullmatch(key):
                yield from _marks_in(value, _ANYWHERE)
        elif field == "state":
            if isinstance(value, str) and fields.squeezed(value) in RUNNING_STATES:
                yield "running", True
        elif field and value is not None and not _is_false(value):
            yield field, value


def _is_false(value: Any) -> bool:
    try:
        return not fields.flag("", value.strip() if isinstance(value, str) else value)
    except ValueError:
        return False
