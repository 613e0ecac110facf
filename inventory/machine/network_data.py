"""Writes OpenStack's network_data.json from a host's interfaces, and finds the addresses in any network data."""

from collections.abc import Collection, Iterator
from ipaddress import ip_address, ip_interface
from typing import Any

from inventory.machine.infiniband import port_mac
from inventory.machine.interfaces import PHYSICAL, Interface, address_entries

Json = dict[str, Any]

# An Ethernet interface of this name, with no MAC, is the NIC that the host boots from.
BOOT_NIC = "boot"
_ANYWHERE = {4: "0.0.0.0", 6: "::"}


def configured(interfaces: list[Interface]) -> list[Interface]:
    """Return the interfaces without the NICs that are only listed, and have nothing to set up."""
    carriers = {name for each in interfaces for name in (*each.get("members", []), each.get("parent"))}
    return [
        each
        for each in interfaces
        if each["type"] not in PHYSICAL or each["addresses"] or "mtu" in each or each["name"] in carriers
    ]


def nic_macs(interfaces: list[Interface], nics: list[Json], boot_mac: str | None) -> dict[str, str | None]:
    """Return each NIC's MAC by its name: the stated one, else the inspected one of that name, else None."""
    known = {BOOT_NIC: boot_mac} | {nic["name"]: nic["mac"] or nic.get("infiniband_address") for nic in nics}
    found = {
        each["name"]: each.get("mac") or known.get(each["name"]) for each in interfaces if each["type"] in PHYSICAL
    }
    return {name: mac and port_mac(mac) for name, mac in found.items()}


def nic_faults(macs: dict[str, str | None], inspected: Collection[str]) -> Iterator[str]:
    """Say which NICs the machine does not have. `inspected` holds all of its MACs, or none if those are not known."""
    names: dict[str, str] = {}
    for name, mac in macs.items():
        if not mac:
            yield f"{name} has no MAC, and no inspected NIC has that name. Give its MAC, or inspect the host."
        elif inspected and mac not in inspected:
            yield f"{name} has the MAC {mac}, which no inspected NIC has. Correct it, or inspect the host again."
        elif names.setdefault(mac, name) != name:
            yield f"{names[mac]} and {name} are the same NIC, {mac}. Keep one."


def network_data_for(interfaces: list[Interface], macs: dict[str, str | None]) -> Json:
    """Return the document. Each address entry has its `address`, and its `gateway` and `dns` if it is to use any."""
    by_name = {each["name"]: each for each in interfaces}
    links = [_link(each, by_name, macs) for each in sorted(interfaces, key=lambda each: each["type"] not in PHYSICAL)]
    networks = []
    for number, (interface, entry) in enumerate(address_entries(interfaces)):
        name = f"network{number}"
        networks.append({"id": name, "network_id": entry.get("network", name), "link": interface["name"]} | _ip(entry))
    servers = dict.fromkeys(server for _, entry in address_entries(interfaces) for server in entry.get("dns", []))
    return {"links": links, "networks": networks, "services": [{"type": "dns", "address": each} for each in servers]}


def _link(interface: Interface, by_name: dict[str, Interface], macs: dict[str, str | None]) -> Json:
    link, mac = {"id": interface["name"]}, _mac_of(interface, by_name, macs)
    if interface["type"] == "vlan":
        link |= {"type": "vlan", "vlan_link": interface["parent"], "vlan_id": interface["vlan"]}
        link["vlan_mac_address"] = mac
    elif interface["type"] == "bond":
        link |= {"type": "bond", "ethernet_mac_address": mac, "bond_links": interface["members"]}
        # Without link monitoring, a bond never notices that a member is down.
        link |= {"bond_mode": interface["bond_mode"], "bond_miimon": 100}
    else:
        # It has no `name`, which would make cloud-init rename the NIC.
        link |= {"type": "phy", "ethernet_mac_address": mac}
    return link | ({"mtu": mtu} if (mtu := _mtu_of(interface, by_name)) else {})


def _mac_of(interface: Interface, by_name: dict[str, Interface], macs: dict[str, str | None]) -> str | None:
    if interface["type"] in PHYSICAL:
        return macs[interface["name"]]
    return interface.get("mac") or _mac_of(by_name[interface.get("parent") or interface["members"][0]], by_name, macs)


def _mtu_of(interface: Interface, by_name: dict[str, Interface]) -> int | None:
    """Return a bond's MTU for its member. Any other has its own, or else a jumbo one that a VLAN on it needs."""
    bond = next((each for each in by_name.values() if interface["name"] in each.get("members", [])), None)
    if bond and (mtu := _mtu_of(bond, by_name)):
        return mtu
    carried = [each.get("mtu", 0) for each in by_name.values() if each.get("parent") == interface["name"]]
    return interface.get("mtu") or max((mtu for mtu in carried if mtu > 1500), default=None)


def _ip(entry: Json) -> Json:
    if "dhcp" in entry:
        return {"type": "ipv4_dhcp"}
    address = ip_interface(entry["address"])
    default = dict.fromkeys(("network", "netmask"), _ANYWHERE[address.version])
    return {
        "type": f"ipv{address.version}",
        "ip_address": str(address.ip),
        "netmask": str(address.netmask),
        "routes": [default | {"gateway": entry["gateway"]}] if entry.get("gateway") else [],
    }


def static_addresses(network_data: Any) -> set[str]:
    """Return the machine's own addresses in OpenStack's network_data.json or nmstate, without gateways and DNS."""
    written = [each.get("ip_address") for each in _objects(network_data, "networks")]
    for interface in _objects(network_data, "interfaces"):
        written += [each.get("ip") for key in ("ipv4", "ipv6") for each in _objects(interface.get(key), "address")]
    return set(filter(None, map(own_address, written)))


def static_ips(network_data: Any) -> set[str]:
    """Return its `static_addresses`, and those in netplan's or cloud-init's own form, which user data may apply."""
    inner = network_data.get("network", network_data) if isinstance(network_data, dict) else None
    written = [each.get("address") for device in _objects(inner, "config") for each in _objects(device, "subnets")]
    for kind in ("ethernets", "bonds", "vlans", "bridges"):
        devices = inner.get(kind) if isinstance(inner, dict) else None
        written += [each for one in (devices.values() if isinstance(devices, dict) else []) for each in _items(one)]
    return static_addresses(network_data) | set(filter(None, map(own_address, written)))


def _items(parent: Any, key: str = "addresses") -> list[Any]:
    listed = parent.get(key) if isinstance(parent, dict) else None
    return listed if isinstance(listed, list) else []


def _objects(parent: Any, key: str) -> list[Json]:
    return [each for each in _items(parent, key) if isinstance(each, dict)]


def own_address(text: object) -> str | None:
    """Normalise an IP address. Return None for what is no IP address, or is one that any machine may have."""
    try:
        address = ip_address(str(text).partition("/")[0].partition("%")[0])
    except ValueError:
        return None
    anyones = address.is_loopback or address.is_link_local or address.is_unspecified or address.is_multicast
    return None if anyones else str(address)
