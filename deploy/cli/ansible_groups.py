"""Turns the API's hosts into the groups and variables of an Ansible inventory. It holds no secret."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from hashlib import sha256
from typing import Any

from inventory.formats.exports import exported_name
from inventory.formats.records import ASSET_LABELS

Json = dict[str, Any]
# A group's kind, and then the values that its hosts share.
Group = tuple[str, ...]

# Only these are passed on, so that a field which the API gains later is not.
_FIELDS = (
    "id",
    "name",
    "site",
    "failure_domain",
    "cluster",
    "role",
    "state",
    "power",
    "stale",
    "maintenance",
    "protected",
    "image",
    "ironic",
    "boot_mac",
    "bmc_address",
    "interfaces",
)
# Each of these would make a group of one.
_UNIQUE_LABELS = (ASSET_LABELS["serial"], ASSET_LABELS["asset_tag"])
# Ansible gives a meaning to keys that start so, and has no way to mark a key as plain text.
_UNSAFE_KEY = re.compile(r"^__ansible|^#jinja2|[{}]")
# What the API shows for a cluster that the caller may not see.
_HIDDEN = "(hidden)"


def inventory_of(hosts: list[Json], warn: Callable[[str], None]) -> Json:
    """Return what an inventory script prints for `--list`."""
    uses = Counter(host["name"] for host in hosts)
    members: dict[Group, list[str]] = defaultdict(list)
    variables = {}
    for host in hosts:
        name = exported_name(host["name"])
        # Ansible would merge two machines of one name.
        listed = name if uses[host["name"]] == 1 else f"{host['site']}/{name}"
        variables[listed] = _variables(host, name, warn)
        if listed != name and variables[listed]["ansible_host"] == name:
            warn(f"{listed} has no static address, and its name may lead to another site's {name}. Give it one.")
        for group in _groups(host):
            members[group].append(listed)
    names = _group_names(list(members), warn)
    groups = {names[group]: {"hosts": listed} for group, listed in members.items()}
    return dict(sorted(groups.items())) | {"_meta": {"hostvars": variables}}


def _groups(host: Json) -> Iterator[Group]:
    yield "site", host["site"]
    yield "state", host["state"]
    if host["failure_domain"]:
        yield "failure_domain", host["site"], host["failure_domain"]
    if host["cluster"] and host["cluster"] != _HIDDEN:
        yield "cluster", host["cluster"]
    if host["role"]:
        yield "role", host["role"]
    for key, value in host["labels"].items():
        if key not in _UNIQUE_LABELS:
            yield ("label", key, value) if value else ("label", key)


def _group_names(groups: list[Group], warn: Callable[[str], None]) -> dict[Group, str]:
    """Name the groups as Ansible wants. Those that would share a name stay apart, or a play would reach too far."""
    names = {group: re.sub("[^a-z0-9_]", "_", "_".join(group).lower()) for group in groups}
    uses = Counter(names.values())
    for name in sorted(name for name, count in uses.items() if count > 1):
        warn(f"Several groups would be called {name}, so each has a suffix. Rename their values to avoid that.")
    return {
        group: name if uses[name] == 1 else f"{name}_{sha256(ascii(group).encode()).hexdigest()[:8]}"
        for group, name in names.items()
    }


def _variables(host: Json, name: str, warn: Callable[[str], None]) -> Json:
    labels = {key: value for key, value in host["labels"].items() if not _UNSAFE_KEY.search(key)}
    if len(labels) < len(host["labels"]):
        warn(f"{name} has a label whose key Ansible would evaluate. It is left out of ironyard_labels.")
    hardware = host["hardware"] or {}
    facts = {field: host.get(field) for field in _FIELDS} | {"labels": labels}
    facts |= {field: hardware.get(field) for field in ("manufacturer", "product", "serial")}
    own = {f"ironyard_{field}": _as_plain_text(value) for field, value in facts.items()}
    # The address that inspection saw was the ramdisk's lease, which another machine may have by now.
    return {"ansible_host": next(_static_addresses(host), name)} | own


def _static_addresses(host: Json) -> Iterator[str]:
    """Yield the host's addresses, first those that have a gateway."""
    entries = [entry for interface in host.get("interfaces") or [] for entry in interface.get("addresses") or []]
    for entry in sorted(entries, key=lambda entry: not entry.get("gateway")):
        if entry.get("address"):
            yield entry["address"].partition("/")[0]


def _as_plain_text(value: Any) -> Any:
    """Mark the text that could be part of a template. Ansible evaluates every other string that a script prints."""
    if isinstance(value, dict):
        return {key: _as_plain_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_plain_text(item) for item in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) and re.search("[{}#%]", value) else value
