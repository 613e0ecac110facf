"""A host's inventory in the form of Metal3's `status.hardware`."""

import re
from contextlib import suppress
from typing import Any

from inventory.models import Host, HostArchive

Json = dict[str, Any]

# What Metal3's CRD accepts. An InfiniBand address passes too.
MAC = re.compile(r"[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}")
VLAN_IDS = range(4095)


def without_empty(values: Json) -> Json:
    return {key: value for key, value in values.items() if value not in (None, "", {}, [])}


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(source: object, key: str) -> str:
    value = mapping(source).get(key)
    return value.strip() if isinstance(value, str) else ""


def inspected_details(host: Host) -> Json:
    """Build `status.hardware`. What the host's normalised hardware lacks is taken from the raw inspection report."""
    parts = ("inventory__inventory", "inventory__plugin_data__parsed_lldp", "inventory__plugin_data__all_interfaces")
    report = HostArchive.objects.filter(host=host).values_list(*parts).first() or (None, None, None)
    inventory, lldp, ports = map(mapping, report)
    hardware: Json = host.hardware or {}
    firmware = mapping(inventory.get("system_vendor")).get("firmware")
    bios = {"vendor": _text(firmware, "vendor"), "date": _text(firmware, "build_date")}
    vendor = {"manufacturer": hardware["manufacturer"], "productName": hardware["product"]}
    interfaces, disks = (
        {_text(each, "name"): mapping(each) for each in listed(inventory.get(key)) if _text(each, "name")}
        for key in ("interfaces", "disks")
    )
    return without_empty(
        {
            "hostname": hardware["hostname"],
            "ramMebibytes": hardware["memory_mb"],
            "cpu": _cpu(hardware["cpu"], mapping(inventory.get("cpu"))),
            "firmware": without_empty({"bios": without_empty(bios | {"version": hardware["firmware_version"]})}),
            "systemVendor": without_empty(vendor | {"serialNumber": hardware["serial"]}),
            "nics": [
                entry
                for nic in hardware["nics"]
                for entry in _nic(nic, *(mapping(part.get(nic["name"])) for part in (interfaces, lldp, ports)))
            ],
            "storage": [_disk(disk, disks.get(disk["name"], {})) for disk in hardware["disks"]],
        }
    )


def _cpu(cpu: Json, reported: Json) -> Json:
    flags, mhz = sorted(flag for flag in listed(reported.get("flags")) if isinstance(flag, str)), cpu["mhz"]
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        mhz = mhz and round(float(reported["frequency"]))
    return without_empty(
        {"arch": cpu["architecture"], "model": cpu["model"], "count": cpu["count"]}
        | {"clockMegahertz": mhz, "flags": flags}
    )


def _vlan_id(value: object) -> int | None:
    return value if type(value) is int and value in VLAN_IDS else None


def _nic(nic: Json, reported: Json, lldp: Json, port: Json) -> list[Json]:
    """Return the NIC's entries. Metal3 lists a NIC once for each address."""
    switch = {"switchID": "switch_chassis_id", "portID": "switch_port_id", "switchSystemName": "switch_system_name"}
    vlans = [mapping(vlan) for vlan in listed(lldp.get("switch_port_vlans"))]
    address = _text(reported, "mac_address")
    facts = {
        "name": nic["name"],
        "mac": nic["mac"] or (address if MAC.match(address) else None),
        "model": f"{_text(reported, 'vendor')} {_text(reported, 'product')}".strip(),
        "pciAddress": _text(reported, "pci_address"),
        "pxe": nic["boot"] or port.get("pxe_enabled") is True,
        "speedGbps": nic["speed_mbps"] and nic["speed_mbps"] // 1000,
        "lldp": without_empty({field: _text(lldp, key) for field, key in switch.items()}),
        "vlanId": _vlan_id(lldp.get("switch_port_untagged_vlan_id")),
        "vlans": [without_empty({"id": _vlan_id(vlan.get("id")), "name": _text(vlan, "name")}) for vlan in vlans],
    }
    # Cluster API would publish a link-local address as one of the machine's.
    addresses = [each for each in (nic["ipv4"], nic["ipv6"]) if each and not each.lower().startswith("fe80:")]
    return [without_empty(facts | {"ip": address}) for address in addresses or [""]]


def _disk(disk: Json, reported: Json) -> Json:
    kind = "NVME" if "nvme" in (disk["name"] or "") else {True: "HDD", False: "SSD"}.get(disk["rotational"])
    return without_empty(
        {key: disk[key] for key in ("rotational", "vendor", "model", "wwn", "hctl")}
        | {
            # The kernel's name can change from one boot to the next.
            "name": disk["by_path"] or disk["name"],
            "alternateNames": [name for name in (disk["name"], disk["by_path"]) if name],
            "type": kind,
            "sizeBytes": disk["size_bytes"],
            "serialNumber": disk["serial"],
            "wwnWithExtension": _text(reported, "wwn_with_extension"),
            "wwnVendorExtension": _text(reported, "wwn_vendor_extension"),
        }
    )
