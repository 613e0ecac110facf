"""Reads an Ironic node: what it says of its machine, and whose it is."""

from typing import Any

from inventory.base.encryption import redact
from inventory.machine.bmc import address_of_node, parse_bmc
from inventory.machine.identity import own_macs
from inventory.machine.macs import reported_mac
from inventory.models import Host
from inventory.nodes.node_secrets import username_of

Node = dict[str, Any]

STAMP = "ironyard"
# The stamp of a warm copy has this key, until the copy becomes its host's node.
COPY_MARK = "warm_copy"
# The reasons that we give for maintenance of our own.
MOVING = "Ironyard: moving between Ironics"
CHANGING_DRIVER = "Ironyard: changing the driver"
CHANGING_PASSWORD = "Ironyard: changing the BMC's password"
STALE_COPY = "Ironyard: a stale copy, about to be deleted"
WARM_COPY = "Ironyard: a warm standby's copy of a node that another Ironic runs"
HELD = "Ironyard: held until the old Ironic's node is fenced, since it may still finish its work"
_POWER = {"power on": "on", "power off": "off"}


def stamp_of(node: Node) -> dict[str, Any]:
    stamp = (node.get("extra") or {}).get(STAMP)
    return stamp if isinstance(stamp, dict) else {}


def is_stamped(node: Node, host_id: object, epoch: int) -> bool:
    stamp = stamp_of(node)
    return (stamp.get("host"), stamp.get("epoch")) == (str(host_id), epoch)


def observed_fields(node: Node) -> dict[str, Any]:
    """Return the host's fields that mirror its node. A node that has just been built knows no health yet."""
    health = {"health": node["health"]} if node.get("health") else {}
    conductor = {"conductor": node["conductor"] or ""} if "conductor" in node else {}
    return {
        **health,
        **conductor,
        "node_state": node["provision_state"],
        "instance_uuid": node.get("instance_uuid"),
        "power": _POWER.get(node.get("power_state") or ""),
        "fault": node.get("fault"),
        "fault_detail": redact(node.get("maintenance_reason") or "", ()) if node.get("fault") else "",
    }


def in_maintenance_for(node: Node, reason: str) -> bool:
    return bool(node.get("maintenance")) and node.get("maintenance_reason") == reason


def is_fenced(node: Node) -> bool:
    """Return whether the node is in lasting maintenance. Ironic lifts maintenance with a fault by itself."""
    return bool(node.get("maintenance")) and not node.get("fault")


def maintenance_fields(node: Node) -> dict[str, Any]:
    """Return the host's maintenance fields. Maintenance that Ironic sets for itself shows as a fault instead."""
    on = is_fenced(node) and node.get("maintenance_reason") not in (CHANGING_DRIVER, CHANGING_PASSWORD)
    return {"maintenance": on, "maintenance_reason": (node.get("maintenance_reason") or "") if on else ""}


def bmc_identity_of(node: Node) -> str | None:
    address = settings_of(node)["bmc_address"]
    return parse_bmc(address).identity if address else None


def tampering(node: Node, host: Host) -> str | None:
    """Say what shows that the node may no longer be this host's, in words that follow "its node", or return None."""
    marked = stamp_of(node)
    if marked and not is_stamped(node, host.pk, host.epoch):
        return f"is stamped for host {marked.get('host')} at epoch {marked.get('epoch')}, and ours is {host.epoch}"
    if host.bmc and host.generation == host.observed_generation and bmc_identity_of(node) != host.bmc.identity:
        return f"names the BMC {bmc_identity_of(node)}, and not {host.bmc.identity}"
    return None


def capabilities_of(node: Node) -> dict[str, str]:
    written = (node.get("properties") or {}).get("capabilities") or ""
    if isinstance(written, dict):
        return {key: str(value) for key, value in written.items()}
    return {
        key.strip(): value.strip() for key, _, value in (part.partition(":") for part in str(written).split(",")) if key
    }


def settings_of(node: Node) -> dict[str, Any]:
    """Return a host's settings from the full record of a node that someone else built. Ironic masks the password."""
    info = node.get("driver_info") or {}
    return {
        "bmc_address": address_of_node(node["driver"], node.get("boot_interface") or "", info),
        "bmc_username": username_of(node | {"driver_info": info})[:255],
        "bmc_verify_tls": str(info.get("redfish_verify_ca")).lower() != "false",
        "conductor_group": node.get("conductor_group") or "",
    }


def macs_of(ports: list[dict[str, Any]]) -> list[str]:
    """Return the ports' MACs, with those that may boot first."""
    ordered = sorted(ports, key=lambda port: not port.get("pxe_enabled"))
    return own_macs(reported_mac(port.get("address")) for port in ordered)


def awaits_enrollment(node: Node) -> bool:
    return node["provision_state"] == "enroll" and not stamp_of(node)


def was_auto_discovered(report: dict[str, Any] | None) -> bool:
    """Return whether Ironic discovered the node by itself, which only its inventory shows."""
    return bool(report and (report.get("plugin_data") or {}).get("auto_discovered"))
