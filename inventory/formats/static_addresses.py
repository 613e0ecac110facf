"""Builds a host's interfaces from the parts that flat formats keep apart: address, mask, gateway and VLAN."""

import ipaddress
import re
from collections.abc import Iterable
from typing import Any

from inventory.formats import fields
from inventory.formats.collector import Draft
from inventory.formats.templates import variable_in
from inventory.machine.network_data import BOOT_NIC

Json = dict[str, Any]
ADDRESS_PARTS = ("host_address", "ipv4_address", "ipv6_address")
PARTS = (*ADDRESS_PARTS, "netmask", "gateway", "ipv6_gateway", "nameservers", "vlan", "mtu")


class NoPrefix(ValueError):
    """The file gives an address, and not the size of its network."""


def cidr(address: str, mask: str = "") -> str:
    """Join an address with its netmask or prefix length, unless it has its own. Raises ValueError."""
    ip, _, own = address.partition("/")
    parsed = ip_address(ip)
    lengths = {_prefix_length(each, parsed.max_prefixlen) for each in (own, mask) if each}
    if not lengths:
        raise NoPrefix("An address has no netmask. Add one, or write the address as in 192.0.2.10/24.")
    if len(lengths) > 1:
        raise ValueError("The address and the netmask give different prefix lengths. Keep one.")
    return f"{parsed}/{lengths.pop()}"


def ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(text.strip())
    except ValueError:
        raise ValueError("This is not an IP address. Write it as in 192.0.2.10, with no leading zeros.") from None


def _prefix_length(mask: str, bits: int) -> int:
    mask = mask.strip().removeprefix("/")
    if (number := re.fullmatch(r"([0-9]{1,3})([.,]0+)?", mask)) and 0 < int(number[1]) <= bits:
        return int(number[1])
    if re.fullmatch(r"[0-9a-fA-F.:]+", mask) and not number:
        parsed = ip_address(mask)
        digits = f"{int(parsed):0{bits}b}"
        if parsed.max_prefixlen == bits and re.fullmatch("1+0*", digits):
            return digits.count("1")
    raise ValueError("The netmask does not fit the address. Write it as in 255.255.255.0 or 24.")


def whole_number(text: str, what: str) -> int:
    """Parse a number, also as a spreadsheet formats it: 9000, 9,000 or 9000.00."""
    if not (found := re.fullmatch(r"([0-9]{1,6}|[0-9]{1,3}[,.' \xa0\u202f][0-9]{3})([.,]0{1,2})?", text.strip())):
        raise ValueError(f"The {what} must be a whole number.")
    return int(re.sub(r"\D", "", found[1]))


def give_name_servers(interfaces: list[Json], servers: Iterable[str]) -> bool:
    """Put a host's name servers on its first static address, preferring one with a gateway. False if it has none."""
    static = [entry for each in interfaces for entry in each.get("addresses", []) if "address" in entry]
    wanted = [str(ip_address(server)) for server in servers]
    if static and wanted:
        entry = next((each for each in static if "gateway" in each), static[0])
        entry["dns"] = list(dict.fromkeys([*entry.get("dns", []), *wanted]))
    return bool(static) or not wanted


def set_static_addresses(draft: Draft, parts: dict[str, Any], mac: Any = None) -> None:
    """Give the draft the interfaces that `PARTS` describe. They are on the boot NIC, unless `mac` names another."""
    given = {name: value for name, value in parts.items() if value != [] and not fields.says_nothing(value)}
    if variable := next(filter(None, (variable_in("interfaces", value) for value in given.values())), None):
        draft.set(interfaces=variable)
        return
    if not given:
        return
    try:
        texts = {name: _text(name, value) for name, value in given.items()}
        interfaces = _interfaces(texts)
    except NoPrefix as lack:
        draft.warn(f"Its address is not kept. {lack}")
    except ValueError as error:
        draft.error(str(error))
    else:
        if interfaces:
            interfaces[0] |= {"name": "nic0", "mac": mac} if mac else {}
            for vlan in interfaces[1:]:
                vlan["parent"] = interfaces[0]["name"]
            draft.set(interfaces=interfaces)
        else:
            draft.warn(f"It has no address, so these are not kept: {', '.join(given)}. Add an address, or write dhcp.")


def _text(name: str, value: Any) -> str:
    try:
        return " ".join(map(fields.text, value)) if isinstance(value, list) else fields.text(value, 1000)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _listed(text: str) -> list[str]:
    return [word for word in re.split(r"[\s,;|]+", text) if word]


def _interfaces(parts: dict[str, str]) -> list[Json]:
    # Names the part that an error is about.
    name = ""
    try:
        entries: list[Json] = []
        for name in ADDRESS_PARTS:
            found = (_entry(word, parts.get("netmask", "")) for word in _listed(parts.get(name, "")))
            entries += [entry for entry in found if entry not in entries]
        if not entries:
            return []
        for name in ("gateway", "ipv6_gateway"):
            for gateway in _listed(parts.get(name, "")):
                _give_gateway(entries, gateway)
        name = "mtu"
        mtu = {"mtu": whole_number(parts["mtu"], "MTU")} if "mtu" in parts else {}
        interfaces: list[Json] = [{"name": BOOT_NIC, "type": "ethernet"} | mtu]
        name = "vlan"
        if vlan := whole_number(parts.get("vlan", "0"), "VLAN"):
            interfaces.append({"name": f"vlan{vlan}", "type": "vlan", "vlan": vlan} | mtu)
        interfaces[-1]["addresses"] = entries
        name = "nameservers"
        give_name_servers(interfaces, _listed(parts.get(name, "")))
    except NoPrefix:
        raise
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return interfaces


def _entry(word: str, mask: str) -> Json:
    if word.lower() == "dhcp":
        return {"dhcp": True}
    # A table has one column of netmasks, which is about IPv4 where the IPv6 address has its own length.
    return {"address": cidr(word, "" if ":" in word and ("/" in word or "." in mask) else mask)}


def _give_gateway(entries: list[Json], text: str) -> None:
    gateway = ip_address(text.partition("/")[0])
    static = [(entry, ipaddress.ip_interface(entry["address"])) for entry in entries if "address" in entry]
    same_family = [(entry, own) for entry, own in static if own.version == gateway.version]
    if same_family:
        entry = next((entry for entry, own in same_family if gateway in own.network), same_family[0][0])
        entry["gateway"] = str(gateway)
    elif static:
        raise ValueError(f"It is IPv{gateway.version}, and none of the host's addresses is. Correct or remove it.")
