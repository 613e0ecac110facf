"""This check finds network data that cloud-init cannot use. The data is secret, so a finding quotes none of it."""

import ipaddress
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from inventory.preflight.findings import Finding, not_checked, refused

Json = dict[str, Any]

MOST_FAULTS_LISTED = 5
_LISTS = ("links", "networks", "services")
_STATIC = ("ipv4", "ipv6", "static", "static6")
_DYNAMIC = ("ipv4_dhcp", "ipv6_dhcp", "ipv6_slaac", "ipv6_dhcpv6-stateless", "ipv6_dhcpv6-stateful")
# Ethernet has six bytes, and InfiniBand twenty.
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}((:[0-9a-f]{2}){14})?")
_ETHERNET_LENGTH = 17


def check_network_data(data: Json, user_data: Any, macs: Collection[str], *, in_use: bool = False) -> list[Finding]:
    """Check that cloud-init can use the network data.

    `macs` are all the machine's, or none if those are not known. `in_use` says that it runs with this data now.
    """
    is_openstacks = "links" in data or "networks" in data
    if not is_openstacks and (in_use or not _is_netplan(data) or _has_another_reader(user_data)):
        return [not_checked("the network data, which is not in OpenStack's form. cloud-init does not apply it.")]
    if not is_openstacks:
        return [
            refused(
                "The network data is in netplan's or cloud-init's own form. From a config drive, cloud-init reads only "
                "OpenStack's network_data.json, and would set up no network. Give it as links, networks and services."
            )
        ]
    faults = list(_shape_faults(data)) or list(_faults(data, macs))
    if faults and _has_another_reader(user_data):
        return [not_checked(f"the network data, which the user data leaves to another program. {_listed(faults)}")]
    if faults and in_use:
        return [not_checked(f"the network data, which the host runs with now. {_listed(faults)}")]
    if faults:
        return [refused(f"{_listed(faults)} Correct the network data.")]
    return [Finding("The network data is in a form that cloud-init reads."), *map(not_checked, _unverified(data, macs))]


def _listed(faults: list[str]) -> str:
    others = f"; and {len(faults) - MOST_FAULTS_LISTED} more" if len(faults) > MOST_FAULTS_LISTED else ""
    return f"cloud-init cannot use the network data: {'; '.join(faults[:MOST_FAULTS_LISTED])}{others}."


def _is_netplan(data: Json) -> bool:
    """Return whether the data is netplan's, or cloud-init's own network configuration, whose version 2 is netplan's."""
    inner = data["network"] if isinstance(data.get("network"), dict) else data
    return "ethernets" in inner or (inner.get("version") in (1, 2) and bool({"config", "bonds", "vlans"} & set(inner)))


def _has_another_reader(user_data: Any) -> bool:
    """Return whether something other than cloud-init reads the data: Ignition, or user data that names the file."""
    text = user_data if isinstance(user_data, str) else json.dumps(user_data)
    return "network_data.json" in text or (text.lstrip().startswith("{") and '"ignition"' in text)


def _is_list_of_objects(value: Any) -> bool:
    """Return whether cloud-init can loop over the value. Empty text or an empty object will do for an empty list."""
    return value in ("", {}) or (isinstance(value, list) and all(isinstance(entry, dict) for entry in value))


def _shape_faults(data: Json) -> Iterator[str]:
    for name in _LISTS:
        if not _is_list_of_objects(data.get(name, [])):
            yield f"{name} is not a list of objects"


def _faults(data: Json, macs: Collection[str]) -> Iterator[str]:
    links, networks = data.get("links", []), data.get("networks", [])
    ids = [link["id"] for link in links if "id" in link]
    for index, link in enumerate(links):
        yield from (f"links[{index}] {fault}" for fault in _link_faults(link, ids, macs))
    for index, network in enumerate(networks):
        yield from (f"networks[{index}] {fault}" for fault in _network_faults(network, ids))
    if networks and all("link" in network and network["link"] not in ids for network in networks):
        yield "no network's link is the id of one of the links, so none would be set up"


def _lacking(entry: Json, *keys: str) -> list[str]:
    return [f"has no {key}" for key in keys if key not in entry]


def _link_faults(link: Json, ids: list[Any], macs: Collection[str]) -> Iterator[str]:
    yield from _lacking(link, "id", "type")
    mac = link.get("ethernet_mac_address")
    if isinstance(link.get("id"), list | dict):
        yield "has an id that is not text"
    if mac and not isinstance(mac, str):
        yield "has an ethernet_mac_address that is not text"
    elif link.get("type") == "bond":
        members = link.get("bond_links")
        if not all(member in ids for member in (members if isinstance(members, list) else [members])):
            yield "needs bond_links that are ids of links"
    elif link.get("type") == "vlan":
        yield from _lacking(link, "vlan_id")
        if link.get("vlan_link") not in ids:
            yield "needs a vlan_link that is the id of a link"
    elif not mac:
        if "name" not in link:
            yield "has neither an ethernet_mac_address nor a name"
    elif not _MAC.fullmatch(mac.lower()):
        yield "has an ethernet_mac_address that is not pairs of hexadecimal digits with colons"
    elif macs and len(mac) == _ETHERNET_LENGTH and mac.lower() not in macs:
        yield "has an ethernet_mac_address that none of the host's inspected NICs has"


def _network_faults(network: Json, ids: list[Any]) -> Iterator[str]:
    yield from _lacking(network, "link")
    if network.get("link") not in ids:
        return
    yield from _lacking(network, "type")
    if network.get("type") in _STATIC and not _is_address(network.get("ip_address"), network.get("netmask")):
        yield "needs a valid ip_address and netmask"
    routes = network.get("routes", [])
    if not _is_list_of_objects(routes):
        yield "has routes that are not a list of objects"
        return
    for index, route in enumerate(routes):
        if not _is_address(
            route.get("destination") or route.get("network"), route.get("prefix") or route.get("netmask")
        ):
            yield f"needs a valid network and netmask in routes[{index}]"


def _is_address(address: Any, netmask: Any) -> bool:
    """Return whether cloud-init can parse the address. Its prefix is its own, else the netmask's, else the default."""
    try:
        version = ipaddress.ip_network(str(address), strict=False).version
        if "/" in str(address) or not netmask:
            return True
        if version == 6 and ":" in str(netmask):
            return "01" not in f"{int(ipaddress.IPv6Address(netmask)):0128b}"
        ipaddress.ip_network(f"{'::' if version == 6 else '0.0.0.0'}/{netmask}")
    except ValueError:
        return False
    return True


def _unverified(data: Json, macs: Collection[str]) -> Iterator[str]:
    links, networks = data.get("links", []), data.get("networks", [])
    ids = [link["id"] for link in links]
    if links and not macs:
        yield "its MAC addresses, because the agent has not listed the host's NICs."
    if any("name" in link and not link.get("ethernet_mac_address") for link in links):
        yield "the names of its links, which the image gives to the NICs."
    if any(link["type"] == "vlan" and "vlan_mac_address" not in link for link in links):
        yield "whether the image's cloud-init takes a VLAN without a vlan_mac_address. Version 22.4 does not."
    if any(network["link"] not in ids for network in networks):
        yield "a network whose link is not one of the links. cloud-init leaves it out."
    if any(network.get("type") not in (*_STATIC, *_DYNAMIC) for network in networks):
        yield "a network whose type is not one of OpenStack's."
