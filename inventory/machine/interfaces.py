"""Checks the shape of a host's interfaces, and gives them one normal form. Nothing here reads the database."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network, ip_interface
from ipaddress import ip_address as parse_address
from typing import Any

from inventory.machine.infiniband import infiniband_address, reported_client_id
from inventory.machine.macs import parse_mac

Interface = dict[str, Any]
Ip = IPv4Address | IPv6Address
Subnet = IPv4Network | IPv6Network

MAX_INTERFACES = 128
MAX_ADDRESSES = 32
MAX_DNS_SERVERS = 8
MAX_VLAN = 4094
TYPES = ("ethernet", "bond", "vlan", "infiniband")
PHYSICAL = ("ethernet", "infiniband")
# In the order of the numbers that Linux gives them.
BOND_MODES = ("balance-rr", "active-backup", "balance-xor", "broadcast", "802.3ad", "balance-tlb", "balance-alb")
# It needs nothing of the switch.
DEFAULT_BOND_MODE = "active-backup"
COMMON_KEYS = ("name", "type", "mac", "mtu", "addresses")
OWN_KEYS = {"ethernet": (), "bond": ("members", "bond_mode"), "vlan": ("parent", "vlan"), "infiniband": ("client_id",)}
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ._:/-]{0,63}")
_LINUX_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,14}")
_LEAST_IPV6_MTU = 1280


def parse_interfaces(value: Any) -> list[Interface]:
    """Return the interfaces in their normal form, or raise ValueError with the first fault.

    The normal form has `name`, `type` and `addresses`, and each other key only if it has a value.
    """
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise ValueError('Give a list of interfaces, such as [{"name": "eno1", "addresses": [{"dhcp": true}]}].')
    if len(value) > MAX_INTERFACES:
        raise ValueError(f"Give at most {MAX_INTERFACES} interfaces. This has {len(value):,}.")
    interfaces = []
    for position, given in enumerate(value, 1):
        name = given.get("name")
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise ValueError(f"Interface {position} needs a name of up to 64 letters, digits and . _ : / -.")
        try:
            interfaces.append(_interface(_stated(given)))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if fault := next(_repeats(interfaces), None) or next(_link_faults(interfaces), None):
        raise ValueError(fault)
    return interfaces


def address_entries(interfaces: list[Interface]) -> Iterator[tuple[Interface, dict[str, Any]]]:
    return ((interface, entry) for interface in interfaces for entry in interface["addresses"])


def ip_of(entry: dict[str, Any]) -> str | None:
    """Return an entry's IP address without its prefix, or None if it has none."""
    return entry["address"].partition("/")[0] if "address" in entry else None


def parse_ip(value: Any) -> Ip:
    try:
        ip = parse_address(value.strip() if isinstance(value, str) and "%" not in value else "")
    except ValueError:
        raise ValueError(f"{_quoted(value)} is not an IP address. Give one such as 192.0.2.1.") from None
    if ip.is_multicast or ip.is_unspecified or (isinstance(ip, IPv6Address) and ip.ipv4_mapped):
        raise ValueError(f"{ip} cannot be a machine's address. Give a unicast one.")
    return ip


def parse_dns(value: Any) -> list[str]:
    if not isinstance(value, list) or len(value) > MAX_DNS_SERVERS:
        raise ValueError(f"Give dns as a list of at most {MAX_DNS_SERVERS} IP addresses.")
    return list(dict.fromkeys(str(parse_ip(server)) for server in value))


def parse_gateway(value: Any, subnet: Subnet) -> Ip:
    gateway = parse_ip(value)
    on_link = gateway.version == subnet.version == 6 and gateway.is_link_local
    if not on_link and (gateway not in subnet or gateway in reserved_in(subnet)):
        raise ValueError(f"The gateway {gateway} is not a usable address of {subnet}. Correct one of them.")
    return gateway


def reserved_in(subnet: Subnet) -> set[Ip]:
    """Return the subnet's own address and, for IPv4, its broadcast address. A point-to-point link has neither."""
    if subnet.num_addresses <= 2:
        return set()
    return {subnet.network_address, subnet.broadcast_address} if subnet.version == 4 else {subnet.network_address}


def _quoted(value: Any) -> str:
    return ascii(value)[:60]


def _stated(given: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if value is not False and value not in (None, "", [])}


def _refuse_other_keys(given: dict[str, Any], keys: tuple[str, ...], what: str) -> None:
    if others := [key for key in given if key not in keys]:
        raise ValueError(f"{what} has no field {_quoted(others[0])}. Its fields are {', '.join(keys)}.")


def _number(given: dict[str, Any], key: str, least: int, most: int) -> int:
    value = given.get(key)
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"Give {key} as a whole number from {least} to {most}.")
    return value


def _interface(given: dict[str, Any]) -> Interface:
    kind = given.get("type", "bond" if "members" in given else "vlan" if "parent" in given else "ethernet")
    if kind not in TYPES:
        raise ValueError(f"Give type as one of {', '.join(TYPES)}.")
    _refuse_other_keys(given, (*COMMON_KEYS, *OWN_KEYS[kind]), f"An interface of type {kind}")
    if kind not in PHYSICAL and not _LINUX_NAME.fullmatch(given["name"]):
        raise ValueError("Linux names a bond or a VLAN with at most 15 letters, digits and . _ -. Rename it.")
    interface = {"name": given["name"], "type": kind}
    if "mac" in given and (mac := _mac(given["mac"], kind)):
        interface["mac"] = mac
    if kind == "bond":
        interface |= _bond(given)
    if kind == "vlan":
        if not isinstance(given.get("parent"), str):
            raise ValueError("Give parent, the name of the interface that carries this VLAN.")
        interface |= {"parent": given["parent"], "vlan": _number(given, "vlan", 1, MAX_VLAN)}
    if "mtu" in given:
        interface["mtu"] = _number(given, "mtu", 68, 65535)
    if "client_id" in given:
        interface["client_id"] = reported_client_id(given["client_id"])
        if not interface["client_id"]:
            raise ValueError("Give client_id as pairs of hexadecimal digits, with colons.")
    entries = given.get("addresses", [])
    if not isinstance(entries, list) or len(entries) > MAX_ADDRESSES:
        raise ValueError(f"Give addresses as a list of at most {MAX_ADDRESSES}.")
    interface["addresses"] = [_entry(entry) for entry in entries]
    has_ipv6 = any(":" in entry.get("address", "") for entry in interface["addresses"])
    if has_ipv6 and interface.get("mtu", _LEAST_IPV6_MTU) < _LEAST_IPV6_MTU:
        raise ValueError(f"IPv6 needs an mtu of at least {_LEAST_IPV6_MTU}. Raise it.")
    return interface


def _mac(value: Any, kind: str) -> str | None:
    whole = infiniband_address(value) if kind == "infiniband" else None
    return whole or parse_mac(value if isinstance(value, str) else "not text")


def _bond(given: dict[str, Any]) -> dict[str, Any]:
    members, mode = given.get("members"), given.get("bond_mode", DEFAULT_BOND_MODE)
    if not isinstance(members, list) or len(members) > MAX_INTERFACES or not all(type(m) is str for m in members):
        raise ValueError("Give members, a list of the names of the interfaces in this bond.")
    if type(mode) is int and 0 <= mode < len(BOND_MODES):
        mode = BOND_MODES[mode]
    if mode not in BOND_MODES:
        raise ValueError(f"Give bond_mode as one of {', '.join(BOND_MODES)}.")
    return {"members": list(members), "bond_mode": mode}


def _entry(given: Any) -> dict[str, Any]:
    given = {"address": given} if isinstance(given, str) else _stated(given) if isinstance(given, dict) else {}
    if given.get("dhcp") is True:
        _refuse_other_keys(given, ("dhcp",), "An address by DHCP")
        return {"dhcp": True}
    if isinstance(given.get("network"), str):
        _refuse_other_keys(given, ("network", "address"), "An address from a network")
        return {"network": given["network"]} | ({"address": str(_cidr(given["address"]))} if "address" in given else {})
    if "address" not in given:
        raise ValueError('Give each address as {"address": "192.0.2.7/24"}, {"network": NAME} or {"dhcp": true}.')
    _refuse_other_keys(given, ("address", "gateway", "dns"), "A static address")
    address = _cidr(given["address"])
    entry: dict[str, Any] = {"address": str(address)}
    if "gateway" in given:
        if (gateway := parse_gateway(given["gateway"], address.network)) == address.ip:
            raise ValueError(f"{gateway} is both the address and its gateway. Correct one of them.")
        entry["gateway"] = str(gateway)
    return entry | ({"dns": parse_dns(given["dns"])} if "dns" in given else {})


def _cidr(value: Any) -> IPv4Interface | IPv6Interface:
    try:
        address = ip_interface(value.strip() if isinstance(value, str) and "/" in value and "%" not in value else "")
    except ValueError:
        raise ValueError(f"{_quoted(value)} is not an address with its prefix, such as 192.0.2.7/24.") from None
    if parse_ip(str(address.ip)).is_loopback or not address.network.prefixlen:
        raise ValueError(f"{address} cannot be an interface's address. Give another.")
    if address.ip in reserved_in(address.network):
        raise ValueError(f"{address.ip} is the network or broadcast address of {address.network}. Give another.")
    return address


def _repeats(interfaces: list[Interface]) -> Iterator[str]:
    lists = {
        "The name": [each["name"] for each in interfaces],
        "The MAC": [each["mac"] for each in interfaces if each["type"] in PHYSICAL and "mac" in each],
        "The bond member": [member for each in interfaces for member in each.get("members", [])],
        "The VLAN": [f"{each['vlan']} on {each['parent']}" for each in interfaces if "vlan" in each],
        "The address": [ip for _, entry in address_entries(interfaces) if (ip := ip_of(entry))],
        "DHCP on": [each["name"] for each, entry in address_entries(interfaces) if "dhcp" in entry],
    }
    for what, values in lists.items():
        seen = set()
        for value in values:
            if value in seen:
                yield f"{what} {value[:80]} is given twice. Keep one."
            seen.add(value)


def _link_faults(interfaces: list[Interface]) -> Iterator[str]:
    by_name = {each["name"]: each for each in interfaces}
    bonded = {member: each["name"] for each in interfaces for member in each.get("members", [])}
    for interface in interfaces:
        name = interface["name"]
        if name in bonded and interface["addresses"]:
            yield f"{name} is a member of {bonded[name]}, so it can have no address. Give that to the bond."
        for member in interface.get("members", []):
            if by_name.get(member, {}).get("type") not in PHYSICAL:
                yield f"{name}: Its member {_quoted(member)} is not a NIC among the interfaces. Add it, or correct it."
        if interface["type"] != "vlan":
            continue
        parent = by_name.get(interface["parent"], {})
        if parent.get("type") not in ("ethernet", "bond"):
            yield f"{name}: Its parent {_quoted(interface['parent'])} is not among the Ethernet interfaces and bonds."
        elif parent["name"] in bonded:
            yield f"{name}: Its parent is a member of {bonded[parent['name']]}. Put the VLAN on the bond."
        elif "mtu" in parent and interface.get("mtu", 0) > parent["mtu"]:
            yield f"{name}: Its mtu is larger than that of {parent['name']}, which carries it. Raise that one."
