"""Reading an Ironic node: what it says of its machine, and whose it is."""

from typing import Any

from inventory.bmc import address_of_node
from inventory.macs import reported_mac
from inventory.models import BootMode

Node = dict[str, Any]

STAMP = "ironyard"
# Maintenance with a reason that starts so is our own, and not a person's.
OUR_MAINTENANCE = "Ironyard: "


def stamp_of(node: Node) -> dict[str, Any]:
    stamp = (node.get("extra") or {}).get(STAMP)
    return stamp if isinstance(stamp, dict) else {}


def is_stamped(node: Node, host_id: object, epoch: int) -> bool:
    stamp = stamp_of(node)
    return (stamp.get("host"), stamp.get("epoch")) == (str(host_id), epoch)


def observed_fields(node: Node) -> dict[str, Any]:
    """The host's fields that simply follow its node."""
    return {
        "node_state": node["provision_state"],
        "power": {"power on": "on", "power off": "off"}.get(node.get("power_state") or ""),
        "health": node.get("health"),
        "fault": node.get("fault"),
    }


def in_our_maintenance(node: Node) -> bool:
    return bool(node.get("maintenance")) and (node.get("maintenance_reason") or "").startswith(OUR_MAINTENANCE)


def maintenance_fields(node: Node) -> dict[str, Any]:
    """Maintenance that a person set. What Ironic sets for itself shows as the host's fault instead."""
    on = bool(node.get("maintenance")) and not node.get("fault") and not in_our_maintenance(node)
    return {"maintenance": on, "maintenance_reason": (node.get("maintenance_reason") or "") if on else ""}


def capabilities_of(node: Node) -> dict[str, str]:
    written = (node.get("properties") or {}).get("capabilities") or ""
    if isinstance(written, dict):
        return {key: str(value) for key, value in written.items()}
    return {
        key.strip(): value.strip() for key, _, value in (part.partition(":") for part in str(written).split(",")) if key
    }


def settings_of(node: Node) -> dict[str, Any]:
    """A host's settings, from the whole record of a node that someone else built. Ironic masks the password."""
    info, capabilities = node.get("driver_info") or {}, capabilities_of(node)
    boot_mode = BootMode.LEGACY if capabilities.get("boot_mode") == "bios" else BootMode.UEFI
    family = "ipmi" if node["driver"] == "ipmi" else "redfish"
    return {
        "bmc_address": address_of_node(node["driver"], node.get("boot_interface") or "", info),
        "bmc_username": str(info.get(f"{family}_username") or "")[:255],
        "bmc_verify_tls": str(info.get("redfish_verify_ca")).lower() != "false",
        "boot_mode": BootMode.SECURE if capabilities.get("secure_boot", "").lower() == "true" else boot_mode,
        "conductor_group": node.get("conductor_group") or "",
    }


def macs_of(ports: list[dict[str, Any]]) -> list[str]:
    """Those that may boot come first."""
    ordered = sorted(ports, key=lambda port: not port.get("pxe_enabled"))
    return [mac for port in ordered if (mac := reported_mac(port.get("address")))]
