"""Validates host names, and makes one for a discovered machine."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from string import Formatter

MAX_NAME = 253
MAX_LABEL = 63
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_UUID = r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
# What agent images call every machine.
_STOCK_HOSTNAMES = {"localhost", "debian", "ubuntu", "centos", "fedora", "box", "tinyipa", "ipa", "coreos", "linux"}


def name_problem(name: str) -> str | None:
    if len(name) > MAX_NAME or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        return (
            "Use an RFC 1123 host name: lower-case letters, digits and '-', up to 63 between dots, "
            "starting and ending with a letter or a digit."
        )
    if re.fullmatch(_UUID, name):
        return "Ironic takes no name that looks like a UUID."
    return None


def as_label(text: str, length: int = MAX_LABEL) -> str:
    """Return the nearest RFC 1123 label to the text, which may be empty."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub("[^a-z0-9]+", "-", plain).strip("-")[:length].strip("-")


def own_hostname(reported: str | None) -> str | None:
    short = as_label((reported or "").partition(".")[0])
    return None if short in _STOCK_HOSTNAMES else short or None


def discovered_name(template: str, facts: Mapping[str, str | None], taken: Callable[[str], bool]) -> str:
    """Make a free host name from the template.

    `facts` has each of the template's fields, and `mac`. A field that the machine lacks is replaced by a MAC.
    """
    node = str(facts["node_uuid"]).replace("-", "")
    unique = (facts.get("boot_mac") or facts.get("mac") or node[:12]).replace(":", "")
    name = as_label(
        "".join(
            text + ((as_label(facts.get(field) or "") or unique) if field else "")
            for text, field, _, _ in Formatter().parse(template)
        )
    )
    if name_problem(name):
        name = as_label(f"host-{name}")
    endings = (unique[-6:], unique, node)
    candidates = (name, *(f"{as_label(name, MAX_LABEL - len(ending) - 1)}-{ending}" for ending in endings))
    return next((each for each in candidates if not taken(each) and not name_problem(each)), f"host-{node}")
