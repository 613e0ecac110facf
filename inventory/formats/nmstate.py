"""Translates nmstate, as OpenShift's installers and ACM carry it, into a host's interfaces."""

import ipaddress
import re
from typing import Any

from inventory.formats import fields
from inventory.formats.collector import Draft
from inventory.formats.documents import find, find_list, find_mapping, find_text
from inventory.formats.static_addresses import cidr, give_name_servers, ip_address, whole_number
from inventory.machine.interfaces import MAX_ADDRESSES, MAX_INTERFACES

Json = dict[str, Any]
_TYPES = ("ethernet", "bond", "vlan", "infiniband")
_READ = {"name", "type", "state", "mac-address", "mtu", "ipv4", "ipv6", "link-aggregation", "vlan"}
# They say how to find or show an interface, and configure nothing.
_DESCRIPTIVE = {"identifier", "description", "profile-name", "min-mtu", "max-mtu"}
_MAX_ROUTES = 256
_DEFAULT_ROUTES = ("0.0.0.0/0", "::/0")


def shown(name: str) -> str:
    """Return a name or a key as a message may show it. Anything longer or odder could be a misplaced secret."""
    return name if re.fullmatch(r"[\w.-]{1,24}", name) else "one entry"


def entries(holder: Any, *path: str, most: int = MAX_INTERFACES) -> list[Json]:
    """Return the list of mappings at the path. Raises ValueError if it is anything else, or is too long."""
    found = find_list(holder, *path)
    if len(found) > most or not all(isinstance(each, dict) for each in found):
        raise ValueError(f"{'.'.join(path)} must be a list of at most {most} mappings. Correct it.")
    return found


def bond_mode(text: str) -> str | int:
    """Return a bond's mode, which Linux also knows by a number."""
    return int(text) if re.fullmatch("[0-9]", text) else text


def set_translated(draft: Draft, source: str, interfaces: list[Json], lost: list[str]) -> None:
    """Give the draft interfaces that were translated from `source`, and warn of what that left out."""
    if interfaces:
        draft.set(interfaces=interfaces)
        draft.translated_from = source
    if lost:
        listed = "; ".join(list(dict.fromkeys(lost))[:10])
        draft.warn(f"Its interfaces do not keep this of its {source}: {listed}. Check them before provisioning it.")


def set_from_nmstate(draft: Draft, source: str, config: Any, nics: list[Any]) -> None:
    """Set the draft's interfaces. `nics` is the list of `name` and `macAddress` that some formats have beside it."""
    lost: list[str] = []
    parsed = None
    try:
        parsed = {} if fields.says_nothing(config) else fields.mapping(config)
        interfaces = _interfaces(parsed, nics, lost)
    except ValueError as error:
        # A `network_config` that is no mapping has an error of its own.
        if parsed is not None or "network_config" not in draft.values:
            draft.warn(f"Its {source} is not kept as interfaces. {error}")
    else:
        set_translated(draft, source, interfaces, lost)


def _interfaces(config: Json, nics: list[Any], lost: list[str]) -> list[Json]:
    by_name: dict[str, Json] = {}
    for nic in nics:
        name = find_text(nic, "name") or f"nic{len(by_name)}"
        by_name[name] = {"name": name, "type": "ethernet", "mac": find_text(nic, "macAddress")}
    for entry in entries(config, "interfaces"):
        name, kind = find_text(entry, "name"), find_text(entry, "type").lower() or "ethernet"
        if find_text(entry, "state").lower() in ("down", "absent", "ignore"):
            if _addresses(entry, lost):
                lost.append(f"the addresses of {shown(name)}, which is not up")
        elif kind not in _TYPES:
            lost.append(f"{shown(name)} and any address on it, since its type is {shown(kind)}")
        else:
            by_name[name] = by_name.get(name, {}) | _interface(entry, name, kind, lost)
    # nmstate need not list the NICs that a bond or a VLAN is on.
    listed = {find_text(entry, "name") for entry in find_list(config, "interfaces")}
    for interface in list(by_name.values()):
        for name in (*interface.get("members", []), *filter(None, [interface.get("parent")])):
            if name not in listed:
                by_name.setdefault(name, {"name": name, "type": "ethernet"})
    for route in entries(config, "routes", "config", most=_MAX_ROUTES):
        if find_text(route, "state") != "absent" and not _set_gateway(route, by_name):
            lost.append("a route other than an address's default one")
    interfaces = list(by_name.values())
    if not give_name_servers(interfaces, map(fields.text, find_list(config, "dns-resolver", "config", "server"))):
        lost.append("name servers with no static address")
    if find_list(config, "dns-resolver", "config", "search"):
        lost.append("the DNS search list")
    lost += [shown(key) for key in config if key not in ("interfaces", "routes", "dns-resolver")]
    return interfaces


def _interface(entry: Json, name: str, kind: str, lost: list[str]) -> Json:
    interface: Json = {"name": name, "type": kind}
    if kind in ("ethernet", "infiniband") and (mac := find_text(entry, "mac-address")):
        interface["mac"] = mac
    if mtu := find_text(entry, "mtu"):
        interface["mtu"] = whole_number(mtu, "MTU")
    if kind == "bond":
        bond = find_mapping(entry, "link-aggregation")
        members = find_list(bond, "port") or find_list(bond, "ports") or find_list(bond, "slaves")
        interface |= {"members": list(map(fields.text, members)), "bond_mode": bond_mode(find_text(bond, "mode"))}
        lost += [f"the bond option {shown(option)} of {shown(name)}" for option in find_mapping(bond, "options")]
    elif kind == "vlan":
        interface["parent"] = find_text(entry, "vlan", "base-iface")
        interface["vlan"] = whole_number(find_text(entry, "vlan", "id"), "VLAN")
    lost += [f"{shown(key)} of {shown(name)}" for key in entry if key not in _READ | _DESCRIPTIVE and entry[key]]
    return interface | ({"addresses": addresses} if (addresses := _addresses(entry, lost)) else {})


def _addresses(entry: Json, lost: list[str]) -> list[Json]:
    addresses: list[Json] = []
    for family in ("ipv4", "ipv6"):
        settings = find_mapping(entry, family)
        if fields.flag("enabled", find(settings, "enabled")) is False:
            continue
        for each in entries(settings, "address", most=MAX_ADDRESSES):
            address = cidr(find_text(each, "ip").partition("%")[0], find_text(each, "prefix-length"))
            if family == "ipv4" or not ipaddress.ip_interface(address).is_link_local:
                addresses.append({"address": address})
        if any(fields.flag(key, find(settings, key)) for key in ("dhcp", "autoconf")):
            if family == "ipv4":
                addresses.append({"dhcp": True})
            else:
                lost.append(f"automatic IPv6 addresses on {shown(find_text(entry, 'name'))}")
    return addresses


def _set_gateway(route: Json, by_name: dict[str, Json]) -> bool:
    """Make a default route the gateway of an address on its interface. Return False if it cannot be one."""
    hop, link = find_text(route, "next-hop-address"), find_text(route, "next-hop-interface")
    in_main_table = find_text(route, "table-id") in ("", "0", "254")
    if find_text(route, "destination") not in _DEFAULT_ROUTES or not hop or not in_main_table:
        return False
    gateway = ip_address(hop)
    for interface in (each for name, each in by_name.items() if link in ("", name)):
        for entry in interface.get("addresses", []):
            if "address" in entry and "gateway" not in entry:
                own = ipaddress.ip_interface(entry["address"])
                if gateway in own.network or (gateway.version == own.version == 6 and gateway.is_link_local):
                    entry["gateway"] = str(gateway)
                    return True
    return False
