"""Reads devices, as NetBox's REST API gives them, into host records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from string import Formatter
from typing import Any
from urllib.parse import quote

from inventory.formats.collector import Collector, Draft
from inventory.formats.netbox import translate
from inventory.formats.records import Reading
from inventory.machine.bmc import bracketed, parse_bmc
from inventory.machine.bmc_from_agent import fields_in
from inventory.machine.interfaces import Interface, parse_interfaces

Json = dict[str, Any]
BOOT_TAG = "boot"
_CUSTOM = "cf_"
_TEMPLATE_FIELDS = {"bmc_ip": "192.0.2.1", "name": "a", "serial": "a", "asset_tag": "a"}
_NOT_NICS = ("virtual", "lag", "bridge")
_USABLE_ADDRESSES = ("active", "reserved")


@dataclass
class Device:
    """A device with its interfaces and their IP addresses, each as NetBox gave it."""

    data: Json
    interfaces: list[Json] = field(default_factory=list)
    addresses: list[Json] = field(default_factory=list)

    @property
    def id(self) -> int:
        return int(self.data["id"])

    @property
    def where(self) -> str:
        return f"device {self.id}"

    @property
    def active(self) -> bool:
        return bool(_of(self.data, "status", "value") == "active")

    @property
    def bmc_ip(self) -> str | None:
        """Return its out-of-band address, or else the only address of its management interfaces."""
        management = {each["id"] for each in self.interfaces if each.get("mgmt_only")}
        found = [each for each in self.addresses if each["assigned_object_id"] in management]
        address = self.data.get("oob_ip") or (found[0] if len(found) == 1 else None)
        return address["address"].partition("/")[0] if address else None

    @property
    def data_interfaces(self) -> list[Json]:
        """Return the interfaces that are enabled and not the BMC's."""
        oob = _of(self.data, "oob_ip", "id")
        bmcs = {each["assigned_object_id"] for each in self.addresses if each["id"] == oob}
        return [
            each
            for each in self.interfaces
            if each.get("enabled", True) and not each.get("mgmt_only") and each["id"] not in bmcs
        ]

    @property
    def nics(self) -> list[Json]:
        return [each for each in self.data_interfaces if _of(each, "type", "value") not in _NOT_NICS]


def check_bmc_template(template: str) -> str:
    """Return the template, or raise ValueError if it cannot give each device its own BMC address."""
    fields = _fields_of(template)
    if not fields:
        raise ValueError("Every host would get the same address. Use a field, as in redfish://{bmc_ip}.")
    if _TEMPLATE_FIELDS.keys() >= set(fields):
        parse_bmc(template.format(**_TEMPLATE_FIELDS))
    elif re.search(r"@|#|\?(?!privilegelevel=[^&;]*$)", template):
        # A custom field may hold any part of an address, so the rest cannot be parsed. The template is not secret.
        raise ValueError("Leave the user name and password out of the address; they have fields of their own.")
    return template


def _fields_of(template: str) -> list[str]:
    custom = []
    with suppress(ValueError):
        custom = [name for _, name, _, _ in Formatter().parse(template) if name and name.startswith(_CUSTOM)]
    return fields_in(template, (*_TEMPLATE_FIELDS, *filter(str.isidentifier, custom or [f"{_CUSTOM}NAME"])))


def read_devices(devices: list[Device], bmc_template: str) -> Reading:
    """Return a record for each device, whose `where` is the device's. None has BMC credentials."""
    collector = Collector()
    collector.recognise("netbox-api")
    for device in devices:
        draft, data = Draft(device.where), device.data
        status = _of(data, "status", "value")
        values = {"name": data.get("name"), "failure_domain": _of(data, "rack", "name"), "state": status}
        if not values["name"]:
            values["name"] = f"device-{device.id}"
            draft.error("It has no name in NetBox. Give it one.")
        translate(values, draft)
        draft.set(name=values["name"], failure_domain=values["failure_domain"], running=device.active or None)
        draft.set(serial=data.get("serial"), asset_tag=data.get("asset_tag"), tenant=_of(data, "tenant", "name"))
        draft.set(device_role=_of(data, "role", "name"), boot_mac=_boot_mac(device))
        try:
            draft.set(bmc_address=_bmc_address(device, bmc_template))
        except ValueError as error:
            draft.warn_of_lacking_bmc(str(error))
        try:
            draft.set(interfaces=_interfaces(device))
        except ValueError as error:
            # An active device must get its mark as running, and needs no interfaces to be adopted.
            (draft.warn if device.active else draft.error)(f"interfaces: {error}")
        collector.add(draft)
    if len(sites := {_of(device.data, "site", "name") for device in devices}) > 1:
        collector.warn("filter", f"The devices are in {len(sites)} of NetBox's sites. If that is wrong, add site=SLUG.")
    return collector.reading


def _of(data: Json, key: str, part: str) -> Any:
    return (data.get(key) or {}).get(part)


def _bmc_address(device: Device, template: str) -> str:
    facts = {name: quote(device.data.get(name) or "", "") for name in ("name", "serial", "asset_tag")}
    facts["bmc_ip"] = bracketed(device.bmc_ip or "")
    facts |= {_CUSTOM + name: value for name, value in (device.data.get("custom_fields") or {}).items()}
    if lacking := next((name for name in _fields_of(template) if facts.get(name) in (None, "")), None):
        what = "OOB IP" if lacking == "bmc_ip" else lacking
        raise ValueError(f"It has no {what} in NetBox, and so no BMC address. Add that before enrolling it.")
    return template.format_map(facts)


def _boot_mac(device: Device) -> str | None:
    """Return the MAC of the NIC that has the boot tag, or else carries the primary address, or else is the only one."""
    nics = [each for each in device.nics if each.get("mac_address")]
    tagged = [each for each in nics if any(tag["slug"] == BOOT_TAG for tag in each.get("tags", []))]
    primary = {_of(device.data, "primary_ip4", "id") or _of(device.data, "primary_ip6", "id")}
    carriers = {each["assigned_object_id"] for each in device.addresses if each["id"] in primary}
    carriers |= {_of(each, "parent", "id") for each in device.interfaces if each["id"] in carriers} - {None}
    carrying = [each for each in nics if each["id"] in carriers or _of(each, "lag", "id") in carriers]
    found = tagged or carrying or (nics if len(device.nics) == 1 else [])
    return found[0]["mac_address"] if found else None


def _interfaces(device: Device) -> list[Interface] | None:
    """Return its interfaces, or None if none has an address: such a host is left to its image's own networking."""
    interfaces = list(_described(device))
    if not any(each["addresses"] for each in interfaces):
        return None
    needed = {name for each in interfaces for name in (*each.get("members", []), each.get("parent"))}
    return parse_interfaces([each for each in interfaces if each["addresses"] or each["mac"] or each["name"] in needed])


def _described(device: Device) -> Iterator[Interface]:
    nics = device.nics
    primary = {_of(device.data, key, "id") for key in ("primary_ip4", "primary_ip6")}
    addresses = sorted(device.addresses, key=lambda each: each["id"] not in primary)
    for given in device.data_interfaces:
        kind = _of(given, "type", "value")
        own = [each for each in addresses if each["assigned_object_id"] == given["id"]]
        entries: list[Json] = [
            {"address": each["address"]} for each in own if _of(each, "status", "value") in _USABLE_ADDRESSES
        ]
        entries += [{"dhcp": True}] if any(_of(each, "status", "value") == "dhcp" for each in own) else []
        common = {"name": given["name"], "mac": given.get("mac_address"), "mtu": given.get("mtu"), "addresses": entries}
        vlans = [each["vid"] for each in (given.get("untagged_vlan"), *(given.get("tagged_vlans") or [])) if each]
        if kind not in _NOT_NICS:
            yield common | {"type": "infiniband" if kind.startswith("infiniband") else "ethernet"}
        elif kind == "lag" and (members := [each["name"] for each in nics if _of(each, "lag", "id") == given["id"]]):
            mode = _of(given, "custom_fields", "bond_mode") or "802.3ad"
            yield common | {"type": "bond", "members": members, "bond_mode": mode}
        elif kind == "virtual" and given.get("parent") and len(vlans) == 1:
            yield common | {"type": "vlan", "parent": given["parent"]["name"], "vlan": vlans[0]}
        elif any(each["id"] in primary for each in own):
            raise ValueError(
                f"{given['name']} has the primary address, and is not a NIC, a LAG with members, or a virtual "
                "interface with a parent and one VLAN. Correct it in NetBox."
            )
