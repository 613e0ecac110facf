"""Detects a template that was never rendered, so that it is not imported as an inventory."""

import re
from typing import Any

from inventory.formats.records import ASSET_LABELS
from inventory.formats.text import line_at

RENDER_IT = "Render the template, and import the result."
_BRACED = r"\$\{[A-Za-z_][^{}\n]{0,200}\}|\{\{[^{}\n]{1,200}\}\}|\{%[^%\n]{1,200}%\}|<%[^%\n]{1,200}%>"
_ANYWHERE = re.compile(rf"{_BRACED}|\$\([A-Za-z_][^()\n]{{0,200}}\)|\$[A-Z_]{{2}}|^<[\w -]+>$")
# A password may hold any characters, so it takes more to call one a variable.
_WHOLE = re.compile(rf"{_BRACED}|(?i:\$\w*(pass|user)\w*_\w+|\$\w+_(pass|user)\w*|<[\w -]*(pass|user)[\w -]*>)")
_IN_SOURCE = re.compile(rf"(?m)^[^#\n]*?(?:{_BRACED})")


def variable_in(field: str, value: Any) -> str | None:
    """Return the value, or the part of it, that is a template's variable, or None. Labels are free text."""
    if isinstance(value, str) and len(value) <= 1000:
        if field in ("bmc_username", "bmc_password"):
            return value if _WHOLE.fullmatch(value.strip()) else None
        return value if field != "labels" and field not in ASSET_LABELS and _ANYWHERE.search(value) else None
    if field in ("root_device", "network_config", "interfaces") and isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return next(filter(None, (_braced_in(item) for item in items)), None)
    return None


def _braced_in(value: Any) -> str | None:
    if isinstance(value, str):
        return value if re.search(_BRACED, value) else None
    return variable_in("network_config", value)


def first_template_line(text: str) -> int | None:
    """Return the first line that has template syntax, for a text that could not be parsed into values."""
    found = _IN_SOURCE.search(text, 0, 2**20)
    return line_at(text, found.end()) if found else None
