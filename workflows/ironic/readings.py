"""Reads a host's firmware versions, BIOS settings and RAID from Ironic's caches, with GETs alone."""

from typing import Any

from inventory.machine.bios import is_secret_setting
from inventory.machine.hardware import storable
from inventory.models import Host, Reading
from inventory.nodes.node_fields import Node
from inventory.services.hosts.readings import Found, store_reading
from workflows.ironic.client import IronicClient, Json
from workflows.ironic.errors import Refused

FIRMWARE_API = (1, 86)
_VERSIONS = ("current_version", "initial_version", "last_version_flashed")
_REGISTRY_FIELDS = (
    "attribute_type",
    "allowable_values",
    "lower_bound",
    "upper_bound",
    "min_length",
    "max_length",
    "read_only",
    "reset_required",
    "unique",
)


def take_reading(
    client: IronicClient, host: Host, node: Node, *, raid_deleted: bool = False, refreshed: bool = False
) -> Reading:
    """Read and store the three parts. The RAID is the node's, so `node` must be fresh.

    The agent leaves no RAID record when it deletes volumes. `raid_deleted` says that this is why there is none.
    `refreshed` says that Ironic has just read the BMC.
    """
    return store_reading(host, read_parts(client, node, raid_deleted=raid_deleted), refreshed=refreshed)


def read_parts(client: IronicClient, node: Node, *, raid_deleted: bool = False) -> Found:
    settings = [
        each
        for each in _listed(client, node, "bios", "name", detail="true")
        if not is_secret_setting(each["name"], each.get("attribute_type"))
    ]
    components = _listed(client, node, "firmware", "component") if client.version >= FIRMWARE_API else []
    volumes = _objects((node.get("raid_config") or {}).get("logical_disks"))
    registry = {
        each["name"]: entry
        for each in settings
        if (entry := {field: each[field] for field in _REGISTRY_FIELDS if each.get(field) is not None})
    }
    return Found(
        firmware={each["component"]: {key: each.get(key) for key in _VERSIONS} for each in components} or None,
        bios={each["name"]: "" if each.get("value") is None else str(each["value"]) for each in settings} or None,
        registry=registry,
        raid=[] if volumes is None and raid_deleted else volumes,
    )


def _listed(client: IronicClient, node: Node, part: str, key: str, **query: str) -> list[Json]:
    # Ironic fills a cache only through the node's interface, and never empties it when that is taken away.
    if node.get(f"{part}_interface") == f"no-{part}":
        return []
    try:
        # The SDK has no call for BIOS settings.
        listed = client.get(f"/v1/nodes/{node['uuid']}/{part}", **query).get(part)
    except Refused as error:
        # A site's policy may keep this from our credentials.
        if error.status != 403:
            raise
        return []
    return [each for each in _objects(listed) or [] if isinstance(each.get(key), str)]


def _objects(listed: Any) -> list[Json] | None:
    return [storable(each) for each in listed if isinstance(each, dict)] if isinstance(listed, list) else None
