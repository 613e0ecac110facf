"""Gives a drill's copy an identity of its own.

Ironic keeps UUIDs, names and MACs unique. A copy that held its host's would stand in the way of a real move, and a late
write to it could hit the real node. With MACs of its own, it also has no say in how the machine boots.
"""

from copy import copy
from uuid import UUID, uuid5

from inventory.models import DrillCheck, Host
from inventory.services.failover.drills import copy_name
from workflows.ironic.client import Json

_UUID_FIELDS = ("uuid", "instance_uuid", "portgroup_uuid")


def disguised_host(host: Host, check: DrillCheck) -> Host:
    """Return the host as its copy is built. It must never be saved."""
    stand_in = copy(host)
    stand_in.node_uuid, stand_in.name = check.copy_uuid, copy_name(check.copy_uuid)
    stand_in.state, stand_in.node_state = check.host_state, check.node_state
    stand_in.boot_mac = host.boot_mac and _mac(check.copy_uuid, host.boot_mac)
    stand_in.macs = [_mac(check.copy_uuid, mac) for mac in host.macs]
    return stand_in


def disguised_snapshot(snapshot: Json, copy_uuid: UUID) -> Json:
    """Return the snapshot with other unique values. One value always gives the same, so references still hold."""
    return {
        part: [_disguised(each, copy_uuid) for each in value]
        if isinstance(value, list)
        else _disguised(value, copy_uuid)
        for part, value in snapshot.items()
    }


def _disguised(record: Json, copy_uuid: UUID) -> Json:
    own = {field: str(uuid5(copy_uuid, record[field])) for field in _UUID_FIELDS if record.get(field)}
    if record.get("name"):
        own["name"] = f"drill-{uuid5(copy_uuid, record['name'])}"
    if record.get("address"):
        own["address"] = _mac(copy_uuid, record["address"])
    return record | own


def _mac(copy_uuid: UUID, real: str) -> str:
    """Return a locally administered address, which no manufacturer gives to a card."""
    return f"02:{uuid5(copy_uuid, real.lower()).bytes[:5].hex(':')}"
