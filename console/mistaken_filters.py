"""Refuses a query parameter that was meant to narrow a list of hosts, and would not.

A list that ignored it would hold every host, and its reader may be about to erase them. Any other unknown parameter is
ignored.
"""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

from inventory.base.errors import MAX_CAUSES, InvalidInput
from inventory.policy.selectors import KEYS
from inventory.serializers.hosts import HardwareSerializer, HostSerializer

_OF_ANY_LIST = ("cursor", "limit", "sort", "format")
# These are spelt much like `site`, `state` and `power`, but are words of their own.
_PAGING_WORDS = ("size", "start")
_OTHER_WORDS = ("owner",)
# One wrong letter in four, or two in eight.
_SIMILARITY = 0.75
_LONGEST_NAME = 100
# Fields and common words that are spelt unlike the filter or the selector's key that does their job.
_MEANS = {
    "failure_domain": ("rack", "racks", "domain", "zone"),
    "state": ("status", "node_state", "provision_state", "running"),
    "power": ("power_state",),
    "name": ("host", "hosts", "hostname", "host_name"),
    "q": ("search", "query", "mac", "macs", "boot_mac", "serial", "bmc", "bmc_address"),
    "label": ("labels",),
    "selector": ("label_selector",),
    "healthy": ("health_problems", "fault"),
    "management_cluster": ("resource",),
    "profile_conflict": ("matching_profiles",),
    "model": ("product",),
    "memory_gb": ("memory", "memory_mb"),
}
_EXAMPLES = {"label": "label=role=db", "selector": "selector=site=ams"}


def refuse_mistaken_filters(given: Mapping[str, Any], filters: Collection[str], host_filters: Collection[str]) -> None:
    """Raise InvalidInput for each parameter that is a host's field, or a near miss of a filter.

    `filters` are the ones that this list takes, and `host_filters` those of `hosts/`.
    """
    errors: dict[str, list[str]] = {}
    for name, value in given.items():
        if name in _OTHER_WORDS or (name in _PAGING_WORDS and value.isdecimal()):
            continue
        if name not in filters and name not in _OF_ANY_LIST and (meant := _meant(name, {*filters, *host_filters})):
            errors[name] = [f"This is not a filter, so it would leave no host out. {_advice(meant, filters)}"]
        if len(errors) == MAX_CAUSES:
            break
    if errors:
        raise InvalidInput(errors)


def _meant(name: str, filters: set[str]) -> str | None:
    """Return the filter, the selector's key or the field that the parameter stands for, if there is one."""
    # The word before any `.role`, `__in`, `[]`, `!` or `>`.
    word = re.split(r"__|[^\w-]", name[:_LONGEST_NAME].strip(" ?"))[0]
    by_spelling = {_spelling(each): each for each in (*KEYS, *filters)}
    exact = _fields() | {_spelling(each): meant for meant, words in _MEANS.items() for each in words} | by_spelling
    spelling = _spelling(word)
    if found := exact.get(spelling) or exact.get(re.sub(r"(ids?|names?|in)$", "", spelling)):
        return found
    close = get_close_matches(spelling, by_spelling, 1, _SIMILARITY)
    return by_spelling[close[0]] if close else None


def _spelling(word: str) -> str:
    return re.sub(r"[_-]", "", word).lower()


@cache
def _fields() -> dict[str, str]:
    return {_spelling(name): name for name in (*HostSerializer().fields, *HardwareSerializer().fields, "ids", "uuid")}


def _advice(meant: str, filters: Collection[str]) -> str:
    if meant in filters:
        return f"Use {meant}, as in {_EXAMPLES[meant]}." if meant in _EXAMPLES else f"Use {meant}."
    if meant in KEYS and "selector" in filters:
        return f"Use selector, as in selector={meant}{'>=2' if KEYS[meant].numeric else '=VALUE'}."
    return f"The filters here are {', '.join(filters)}."
