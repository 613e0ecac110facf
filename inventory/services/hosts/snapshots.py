"""Our copy of each managed node, from which it is rebuilt when its Ironic is gone."""

import hashlib
import json
from typing import Any

from inventory.base.joined_rows import JoinedRows
from inventory.base.prepared import look_up
from inventory.models import Host, HostArchive
from inventory.nodes.automated_clean import without_override
from inventory.nodes.node_secrets import secret_fields
from inventory.nodes.replaced_macs import parts_after
from inventory.policy.moves import portability
from inventory.policy.moves.warm_copies import is_marked_as_copy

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
    "portgroups": (*portability.PORTGROUP_FIELDS, "internal_info"),
    "children": ("uuid",),
    "allocations": tuple(portability.ALLOCATION_FIELDS),
}


_SNAPSHOT_FIELDS = ("snapshot_sealed", "snapshot_digest", "needs")
_ARCHIVE = JoinedRows(
    "snapshot",
    "FROM inventory_hostarchive AS archive WHERE host_id = $1",
    only={"archive": _SNAPSHOT_FIELDS},
    archive=HostArchive,
)


def trimmed(parts: Json) -> Json:
    """Drop the fields that change by themselves, so that an unchanged node gives an unchanged snapshot."""
    lists = {
        name: [
            {key: record[key] for key in keys if key in record}
            for record in sorted(parts[name], key=lambda r: r["uuid"])
        ]
        for name, keys in _KEYS.items()
        if name in parts
    }
    node = without_override(parts["node"])
    if info := node.get("instance_info"):
        node = node | {"instance_info": {key: value for key, value in info.items() if "rescue_password" not in key}}
    return {"node": {key: node.get(key) for key in _NODE_KEYS}} | lists


def digest_of(snapshot: Json) -> str:
    return hashlib.sha256(json.dumps(snapshot, sort_keys=True).encode()).hexdigest()


def _archive_of(host: Host) -> HostArchive | None:
    (rows,) = look_up(host.pk, _ARCHIVE.lookup)
    return next(iter(_ARCHIVE.instances(rows)["archive"].values()), None)


def snapshot_of(host: Host) -> Json:
    archive = _archive_of(host)
    return archive.snapshot if archive else {}


def store_snapshot(host: Host, parts: Json) -> None:
    """Store `parts`: the node, and optionally its ports and other records. The caller locks and saves the host.

    A node that is still a warm copy is not stored, since the snapshot has what the copy lacks.
    """
    if is_marked_as_copy(parts["node"]):
        return
    archive = _archive_of(host) or HostArchive(host=host)
    snapshot = parts_after(archive.snapshot | trimmed(parts), host.replaced_macs, host.boot_mac)
    if not snapshot["node"]["instance_uuid"]:
        snapshot["allocations"] = []
    for field, value in secret_fields(snapshot["node"], host.ironic).items():
        setattr(host, field, value)
    if archive.snapshot_digest != (digest := digest_of(snapshot)):
        archive.snapshot, archive.snapshot_digest, archive.needs = snapshot, digest, portability.needs_of(snapshot)
        if archive._state.adding:
            archive.save(force_insert=True)
        else:
            archive.save(update_fields=_SNAPSHOT_FIELDS)


def drop_snapshot(host: Host) -> None:
    HostArchive.objects.filter(host=host).update(snapshot_sealed="", snapshot_digest="", needs={})
