"""Reads NetBox's exports of devices: the CSV of a view or of all data, and the JSON of its API."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from inventory.formats import fields
from inventory.formats.collector import Collector, Draft
from inventory.formats.documents import Mapping, find, find_text
from inventory.machine.names import as_label

# A table is NetBox's if it has a title that few others use, and another of NetBox's beside it.
_TELLING = {"tenant", "devicetype", "rackface", "positionu", "oobip", "primaryip", "primaryipv4", "manufacturer"}
_TYPICAL = {"type", "devicerole", "ipv4address", "platform", "location", "status"}
_EMPTY = {"planned", "staged", "inventory"}
_MAY_HOLD_A_SYSTEM = {"offline", "decommissioning", "failed"}


def is_device_table(keys: Collection[str]) -> bool:
    # Ironyard's own JSON has a tenant and a device role too, and NetBox has no failure domains.
    if "name" not in keys or "failuredomain" in keys or _TELLING.isdisjoint(keys):
        return False
    return len((_TELLING | _TYPICAL).intersection(keys)) > 1


def is_device(entry: Any) -> bool:
    return isinstance(entry, Mapping) and isinstance(entry.get("device_type"), dict) and "site" in entry


def rack_name(name: str) -> str:
    """Return the nearest name that a failure domain may have. One with no Latin letter or digit stays as it is."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9._-]+", "-", plain).strip("._-") or name


def site_name(name: str) -> str:
    """Return the slug that NetBox suggests for a site's name, such as amsterdam-1 for "Amsterdam 1"."""
    return re.sub(r"[-.]+", "-", rack_name(re.sub(r"[^\w\s.-]", "", name) or name)).lower()


def host_name(name: str) -> str:
    """Return the nearest RFC 1123 name to a device's, which may be any text."""
    return ".".join(filter(None, (as_label(part, 1000) for part in name.split(".")))) or name


def translate(values: dict[str, Any], draft: Draft) -> None:
    """Rewrite a device's values, by field, as those of a host."""
    required = [values[field] for field in ("site", "state") if field in values]
    if required and all(map(fields.says_nothing, required)):
        # NetBox wrote no such row, so a line such as "Total" must not be made into a host's name.
        return
    for field, rewrite in (("site", site_name), ("failure_domain", rack_name), ("name", host_name)):
        written = values.get(field)
        if isinstance(written, str) and not fields.says_nothing(written) and not re.search("[{$<]", written):
            values[field] = rewrite(written[:1000].strip())
            if field == "name" and values[field] != written.strip().lower():
                draft.warn("Its name in NetBox is no host name, so the nearest one is used.")
    with suppress(ValueError):
        if role := fields.READERS["role"](values.get("device_role")):
            values["role"] = role
    status = fields.squeezed(state) if isinstance(state := values.get("state"), str) else ""
    if status in _MAY_HOLD_A_SYSTEM:
        draft.warn(f"It is {status} in NetBox, and is not marked as running. Its disks may hold a system: check it.")
    if status in _EMPTY | _MAY_HOLD_A_SYSTEM:
        values["state"] = None


def device_values(device: Mapping) -> dict[str, Any]:
    """Return a device of the API under the titles of the CSV export."""
    status = find(device, "status")
    return {
        "name": find(device, "name"),
        "status": find(status, "value") if isinstance(status, dict) else status,
        "site": find_text(device, "site", "slug") or find(device, "site", "name"),
        "rack": find(device, "rack", "name"),
        "tenant": find(device, "tenant", "name"),
        # NetBox 3.6 renamed it.
        "devicerole": find(device, "role", "name") or find(device, "device_role", "name"),
        "serial": find(device, "serial"),
        "assettag": find(device, "asset_tag"),
        "oobip": find(device, "oob_ip", "address"),
        "primaryip": find(device, "primary_ip", "address"),
        "ipv4address": find(device, "primary_ip4", "address"),
        "ipv6address": find(device, "primary_ip6", "address"),
    }


def warn_of_custom_fields(device: Mapping, collector: Collector) -> None:
    custom = find(device, "custom_fields")
    if isinstance(custom, dict) and any(custom.values()):
        collector.warn_once(device.where, "Custom fields are not read. Export CSV to import those that name a field.")
