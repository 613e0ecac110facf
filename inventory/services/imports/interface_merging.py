"""Merges a row's interfaces into those that its host has. Like the rest of an import, it clears nothing."""

from collections.abc import Callable
from typing import Any

from inventory.machine.interfaces import Interface, address_entries, ip_of, parse_interfaces
from inventory.machine.network_data import BOOT_NIC

_EDIT_THEM = "It keeps its interfaces. To change them, edit the host."


def merged_interfaces(said: list[Interface], held: list[Interface], warn: Callable[[str], None]) -> list[Interface]:
    """Return the interfaces that the host is to have. Each of the row's corrects the one with its name or its MAC."""
    if not held:
        return said
    said_names, held_names = ({each["name"] for each in interfaces} for interfaces in (said, held))
    if BOOT_NIC in said_names and said_names != held_names:
        # A table's address says nothing of the bond or the VLAN that the host may have it on.
        if _ips(said) - _ips(held) or (not _ips(said) and _ips(held) and any(each["addresses"] for each in said)):
            warn(f"The row's address is not one of its own, and the row does not say where it belongs. {_EDIT_THEM}")
        return held
    if held_names <= {BOOT_NIC} | _vlans_on_boot_nic(held) and BOOT_NIC not in said_names and _ips(held) <= _ips(said):
        # The row names the interfaces that an earlier table could not.
        return said
    names = {each["mac"]: each["name"] for each in held if "mac" in each and each["name"] not in said_names}
    merged = {each["name"]: each for each in held}
    for interface in said:
        name = interface["name"] if interface["name"] in merged else names.get(interface.get("mac"), interface["name"])
        merged[name] = _corrected(merged.get(name, {}), interface) | {"name": name}
    try:
        return parse_interfaces(list(merged.values()))
    except ValueError as error:
        warn(f"The row's interfaces do not fit with its own: {error} {_EDIT_THEM}")
        return held


def _ips(interfaces: list[Interface]) -> set[str]:
    return {ip for _, entry in address_entries(interfaces) if (ip := ip_of(entry))}


def _vlans_on_boot_nic(interfaces: list[Interface]) -> set[str]:
    return {each["name"] for each in interfaces if each.get("parent") == BOOT_NIC}


def _corrected(held: Interface, said: Interface) -> Interface:
    if held.get("type") != said["type"]:
        return said | {"addresses": said.get("addresses") or held.get("addresses", [])}
    unmatched, addresses = list(held["addresses"]), []
    for entry in said.get("addresses", []):
        if same := next((each for each in unmatched if _is_same(each, entry)), None):
            unmatched.remove(same)
        # An address from a network has that network's gateway and name servers.
        addresses.append(same if same and "network" in same else entry if "network" in entry else (same or {}) | entry)
    # A new address replaces those of its own family, so a row with only IPv4 leaves IPv6 alone.
    families = {_is_ipv6(entry) for entry in addresses}
    addresses += [entry for entry in unmatched if _is_ipv6(entry) not in families]
    unchanged = len(addresses) == len(held["addresses"]) and all(entry in held["addresses"] for entry in addresses)
    return held | said | {"addresses": held["addresses"] if unchanged else addresses}


def _is_same(held: dict[str, Any], said: dict[str, Any]) -> bool:
    if "address" in said:
        return held.get("address") == said["address"]
    return held.get("network") == said.get("network") and held.get("dhcp") == said.get("dhcp")


def _is_ipv6(entry: dict[str, Any]) -> bool:
    return ":" in entry.get("address", "")
