"""Normalises hardware, whether the agent or Redfish reported it. What was not reported is null."""

import ipaddress
import math
import re
from typing import Any

from inventory.machine.accelerators import accelerators_in
from inventory.machine.infiniband import client_id_of, infiniband_address, reported_client_id
from inventory.machine.macs import reported_mac

Json = dict[str, Any]

_PLACEHOLDERS = {
    "",
    # The kernel's host name, in a ramdisk that sets none.
    "(none)",
    "0",
    "0123456789",
    "1234567890",
    "123456789",
    "chassis serial number",
    "empty",
    "invalid",
    "na",
    "null",
    "oem",
    "serial",
    "default string",
    "n/a",
    "none",
    "not applicable",
    "not available",
    "not specified",
    "system serial number",
    "to be filled by o.e.m.",
    "unknown",
}


def normal_hardware(report: Json, properties: Json | None = None) -> Json:
    """Normalise Ironic's `{"inventory", "plugin_data"}` report. The node's `properties` fill in what it lacks."""
    # The old inspector kept its own findings beside the inventory.
    inventory, plugin_data = _mapping(report.get("inventory")), _mapping(report.get("plugin_data", report))
    properties = properties or {}
    cpu, memory = _mapping(inventory.get("cpu")), _mapping(inventory.get("memory"))
    system, boot = _mapping(inventory.get("system_vendor")), _mapping(inventory.get("boot"))
    boot_mac = _boot_mac(boot.get("pxe_interface") or plugin_data.get("boot_interface"))
    switch_ports = _mapping(plugin_data.get("parsed_lldp"))
    return {
        "hostname": _text(inventory.get("hostname")),
        "manufacturer": _text(system.get("manufacturer")) or _text(properties.get("vendor")),
        "product": _text(system.get("product_name")),
        "serial": _text(system.get("serial_number")),
        "system_uuid": _text(system.get("system_uuid")),
        "bmc_ip": _address(inventory.get("bmc_address")) or _address(inventory.get("bmc_v6address")),
        "firmware_version": _text(_mapping(system.get("firmware")).get("version")),
        "boot_mode": _text(boot.get("current_boot_mode")),
        "cpu": {
            "architecture": _text(cpu.get("architecture")) or _text(properties.get("cpu_arch")),
            "model": _text(cpu.get("model_name")),
            "count": _number(cpu.get("count")) or _number(properties.get("cpus")),
            "mhz": _number(cpu.get("frequency")),
        },
        "memory_mb": _number(memory.get("physical_mb")) or _number(properties.get("memory_mb")),
        "disks": [_disk(disk) for disk in _disks(inventory)],
        "nics": [_nic(nic, boot_mac, switch_ports) for nic in _mappings(inventory.get("interfaces"))],
        "accelerators": accelerators_in(
            _mappings(plugin_data.get("pci_devices")) or _mappings(inventory.get("pci_devices")),
            _mappings(properties.get("accelerators")),
        ),
    }


def lasting_uuid(before: Json | None, after: Json) -> str | None:
    """Return the system UUID after an inspection. Only Redfish reports one, so the earlier one stands for the rest.

    It goes if the serial number and the MACs, as far as both inspections know them, all show another machine. One
    difference is not enough: NICs are swapped, and some BMCs give the board's serial number for the system's.
    """
    if after["system_uuid"] or not before:
        return after["system_uuid"]
    serials = [{each.get("serial")} - {None} for each in (before, after)]
    macs = [{nic["mac"] for nic in each.get("nics", [])} - {None} for each in (before, after)]
    differences = [ours.isdisjoint(theirs) for ours, theirs in (serials, macs) if ours and theirs]
    return None if differences and all(differences) else before.get("system_uuid")


def is_software_raid(disk: Json) -> bool:
    """Return whether the disk is a Linux md array, which the agent lists beside the drives that it is made of."""
    return bool(re.fullmatch(r"/dev/md\d+", disk["name"] or ""))


def storable(value: Any) -> Any:
    """Return the value without what PostgreSQL refuses: broken characters, non-finite numbers and NUL.

    Firmware pads its strings with NUL.
    """
    if isinstance(value, dict):
        return {storable(key): storable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [storable(each) for each in value]
    if isinstance(value, str):
        return value.replace("\0", "").encode(errors="replace").decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def reporter_of(report: Json) -> str:
    return "agent" if {"hostname", "bmc_address"} & _mapping(report.get("inventory")).keys() else "bmc"


def _address(value: object) -> str | None:
    """Return a reported IP address, or None. The agent reports a missing one as 0.0.0.0 or ::/0."""
    try:
        address = ipaddress.ip_address((_text(value) or "").partition("/")[0])
    except ValueError:
        return None
    return None if address.is_unspecified else str(address)


def _disks(inventory: Json) -> list[Json]:
    # Redfish lists drives under their controllers when the BMC has no SimpleStorage.
    return _mappings(inventory.get("disks")) or [
        drive
        for storage in _mappings(inventory.get("storage_controllers"))
        for drive in _mappings(storage.get("drives"))
    ]


def _disk(disk: Json) -> Json:
    rotational = disk.get("rotational")
    if not isinstance(rotational, bool):
        rotational = {"HDD": True, "SSD": False}.get(str(disk.get("media_type")))
    return {
        "name": _text(disk.get("name")),
        "size_bytes": _number(disk.get("size")),
        "rotational": rotational,
        **{key: _text(disk.get(key)) for key in ("model", "vendor", "serial", "wwn", "hctl", "by_path")},
    }


def _nic(nic: Json, boot_mac: str | None, switch_ports: Json) -> Json:
    name, mac = _text(nic.get("name")), reported_mac(nic.get("mac_address"))
    switch = _mapping(switch_ports.get(name or ""))
    return {
        "name": name,
        "mac": mac,
        "ipv4": _text(nic.get("ipv4_address")),
        # A zone names the interface as the ramdisk called it, which means nothing elsewhere.
        "ipv6": (_text(nic.get("ipv6_address")) or "").partition("%")[0] or None,
        "speed_mbps": _number(nic.get("speed_mbps")),
        "boot": mac is not None and mac == boot_mac,
        "switch": _text(switch.get("switch_system_name")) or _text(switch.get("switch_chassis_id")),
        "switch_port": _text(switch.get("switch_port_id")),
    } | _infiniband(nic)


def _infiniband(nic: Json) -> Json:
    """Return what only an InfiniBand NIC has. The agent gives a Mellanox one a MAC, and any other its whole address."""
    address = infiniband_address(nic.get("mac_address"))
    client_id = reported_client_id(nic.get("client_id")) or (address and client_id_of(address))
    return {"infiniband_address": address, "client_id": client_id} if client_id else {}


def _boot_mac(reported: object) -> str | None:
    # PXELINUX puts the hardware type in front: 01-52-54-00-12-34-56, or 20 for InfiniBand.
    if isinstance(reported, str) and len(reported) == 20:
        reported = re.sub("^(01|20)-", "", reported)
    return reported_mac(reported)


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _mappings(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(value: object) -> str | None:
    text = value.strip() if isinstance(value, str) else ""
    text = storable(text).strip()[:255]
    return None if text.lower() in _PLACEHOLDERS or not text.strip("0.-_ ") else text


def _number(value: Any) -> int | None:
    try:
        return max(int(float(value)), 0) or None
    except (TypeError, ValueError, OverflowError):
        return None
