"""Translates the network data of a config drive, in OpenStack's form or as nmstate, into a host's interfaces."""

from typing import Any

from inventory.formats import fields
from inventory.formats.collector import Draft
from inventory.formats.documents import find_list, find_text
from inventory.formats.nmstate import bond_mode, entries, set_from_nmstate, set_translated, shown
from inventory.formats.static_addresses import cidr, give_name_servers, ip_address, whole_number

Json = dict[str, Any]
_LONGEST_NAME = 15


def set_from_network_data(draft: Draft, source: str, given: Any) -> None:
    lost: list[str] = []
    try:
        data = fields.mapping(given)
        if "interfaces" in data:
            set_from_nmstate(draft, source, data, [])
        elif "links" in data or "networks" in data:
            set_translated(draft, source, _interfaces(data, lost), lost)
        elif data:
            raise ValueError("It is neither OpenStack's network data nor nmstate. Set them on the host.")
    except ValueError as error:
        draft.warn(f"Its {source} is not kept as interfaces. {error}")


def _interfaces(data: Json, lost: list[str]) -> list[Json]:
    links = entries(data, "links")
    names = {}
    for number, link in enumerate(links):
        name = find_text(link, "name") or find_text(link, "id")
        # An id may be any text, such as a port's UUID.
        names[find_text(link, "id")] = name if shown(name) == name[:_LONGEST_NAME] else f"link{number}"
    by_id = {find_text(link, "id"): _interface(link, names, lost) for link in links}
    for network in entries(data, "networks"):
        if not (interface := by_id.get(find_text(network, "link"))):
            lost.append("a network whose link is not listed")
        elif entry := _address(network, lost):
            interface.setdefault("addresses", []).append(entry)
    interfaces = list(by_id.values())
    if not give_name_servers(interfaces, _name_servers(data)):
        lost.append("name servers with no static address")
    return interfaces


def _interface(link: Json, names: dict[str, str], lost: list[str]) -> Json:
    kind = find_text(link, "type")
    interface: Json = {"name": names[find_text(link, "id")], "type": kind}
    if kind == "bond":
        members = [names.get(member, member) for member in map(fields.text, find_list(link, "bond_links"))]
        interface |= {"members": members, "bond_mode": bond_mode(find_text(link, "bond_mode"))}
        options = (key for key in link if key.startswith("bond_") and key not in ("bond_links", "bond_mode"))
        lost += [f"{shown(key)} of {interface['name']}" for key in options if link[key]]
    elif kind == "vlan":
        parent = find_text(link, "vlan_link")
        interface |= {"parent": names.get(parent, parent), "vlan": whole_number(find_text(link, "vlan_id"), "VLAN")}
    else:
        interface["type"] = "infiniband" if kind == "infiniband" else "ethernet"
        interface["mac"] = find_text(link, "ethernet_mac_address")
    return interface | ({"mtu": whole_number(mtu, "MTU")} if (mtu := find_text(link, "mtu")) else {})


def _address(network: Json, lost: list[str]) -> Json | None:
    kind = find_text(network, "type")
    if kind == "ipv4_dhcp":
        lost += ["a route on a DHCP network"] if find_list(network, "routes") else []
        return {"dhcp": True}
    if kind not in ("ipv4", "ipv6", "static", "static6"):
        lost.append(f"a network of the type {shown(kind)}")
        return None
    entry: Json = {"address": cidr(find_text(network, "ip_address"), find_text(network, "netmask"))}
    gateway, servers = find_text(network, "gateway"), _name_servers(network)
    for route in find_list(network, "routes"):
        servers += _name_servers(route)
        is_default = find_text(route, "network").removesuffix("/0") in ("0.0.0.0", "::", "::0")
        if is_default and gateway in ("", find_text(route, "gateway")):
            gateway = find_text(route, "gateway")
        else:
            lost.append("a route other than an address's default one")
    entry |= {"gateway": str(ip_address(gateway))} if gateway else {}
    give_name_servers([{"addresses": [entry]}], servers)
    return entry


def _name_servers(holder: Json) -> list[str]:
    listed = [find_text(each, "address") for each in find_list(holder, "services") if find_text(each, "type") == "dns"]
    return [*map(fields.text, find_list(holder, "dns_nameservers")), *listed]
