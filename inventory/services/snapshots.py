"""Our copy of each managed node, from which it is rebuilt when its Ironic is gone."""

import hashlib
import json
from typing import Any

from inventory import portability, prepared
from inventory.models import Host, HostArchive

Json = dict[str, Any]

_NODE_KEYS = (
    *portability.NODE_FIELDS,
    *(f"{kind}_interface" for kind in (*portability.ESSENTIAL_INTERFACES, *portability.OPTIONAL_INTERFACES)),
    "automated_clean",
    "driver",
    "driver_info",
    "instance_info",
    "instance_uuid",
    "owner",
    "parent_node",
    "protected",
    "protected_reason",
    "target_raid_config",
    "traits",
)
_KEYS = {
    "ports": (*portability.PORT_FIELDS, "internal_info"),
    "portgroups": tuple(portability.PORTGROUP_FIELDS),
    "allocations": tuple(portability.ALLOCATION_FIELDS),
}


_SNAPSHOT_FIELDS = ("snapshot_sealed", "snapshot_digest", "needs")
_archive = prepared.Prepared(lambda host: HostArchive.objects.only(*_SNAPSHOT_FIELDS).filter(host=host))


def trimmed(parts: Json) -> Json:
    """Without what changes by itself, so that an unchanged node gives an unchanged snapshot."""
    lists = {
        name: [
            {key: record[key] for key in keys if key in record}
            for record in sorted(parts[name], key=lambda r: r["uuid"])
        ]
        for name, keys in _KEYS.items()
        if name in parts
    }
    return {"node": {key: parts["node"].get(key) for key in _NODE_KEYS}} | lists


def digest_of(snapshot: Json) -> str:
    return hashlib.sha256(json.dumps(snapshot, sort_keys=True).encode()).hexdigest()


def snapshot_of(host: Host) -> Json:
    archive = _archive.first(host.pk)
    return archive.snapshot if archive else {}


def store_snapshot(host: Host, parts: Json) -> None:
    """`parts` has the node, and may have its ports, portgroups and allocations. The caller locks and saves the host."""
    archive = _archive.first(host.pk) or HostArchive(host=host)
    snapshot = archive.snapshot | trimmed(parts)
    if not snapshot["node"]["instance_uuid"]:
        snapshot["allocations"] = []
    host.node_has_password = portability.password_key(snapshot["node"]) is not None
    if archive.snapshot_digest != (digest := digest_of(snapshot)):
        archive.snapshot, archive.snapshot_digest, archive.needs = snapshot, digest, portability.needs_of(snapshot)
        if archive._state.adding:
            prepared.insert(archive)
        else:
            prepared.update(archive, *_SNAPSHOT_FIELDS)


def drop_snapshot(host: Host) -> None:
    HostArchive.objects.filter(host=host).update(snapshot_sealed="", snapshot_digest="", needs={})
