"""The secrets in a node's `driver_info`: which the driver signs in with, and which of them a host's password is.

Ironic never shows them, so another Ironic gets only those that Ironyard can supply.
"""

from typing import Any

from inventory.base.encryption import has_mask
from inventory.machine.bmc import address_of_node
from inventory.models import Ironic

Node = dict[str, Any]

# Each is a word in the names of the interfaces that speak it, and the prefix of its keys. The first that fits counts,
# so that `idrac-redfish` is Redfish, and `idrac` alone is WS-Man.
_PROTOCOLS = ("redfish", "ipmi", "drac", "ilo", "irmc", "ibmc", "xclarity", "snmp")
_SIGN_IN_NOWHERE = ("fake", "agent")
_NEEDED_ENDINGS = ("_password", "_key", "_address")
# Ironic reads these only to reset an iLO's password and to download an image.
_NEVER_NEEDED = ("ilo_change_password", "image_server_password")


def _protocol_of(name: str | None) -> str | None:
    return next((protocol for protocol in _PROTOCOLS if protocol in (name or "")), None)


def _protocols(node: Node) -> list[str]:
    """Return the prefixes of the keys that the node cannot be run without. The first is that of the host's account."""
    info, power = node["driver_info"], node.get("power_interface") or node["driver"]
    described = address_of_node(node["driver"], node.get("boot_interface") or "", info)
    found = [("ipmi" if described.startswith("ipmi") else "redfish") if described else None]
    found += map(_protocol_of, (power, node.get("management_interface"), node.get("boot_interface")))
    if not _protocol_of(power) and not power.startswith(_SIGN_IN_NOWHERE):
        # Of a driver that is not part of Ironic, any password may be the one.
        keys = sorted(info.keys() - {*_NEVER_NEEDED})
        found += [key.removesuffix("_password") for key in keys if key.endswith("_password")]
    if "ilo" in found and info.get("snmp_auth_user"):
        found.append("snmp")
    return [protocol for protocol in dict.fromkeys(found) if protocol]


def _account(info: dict[str, Any], protocol: str) -> tuple[Any, str]:
    place = str(info.get(f"{protocol}_address") or "").rpartition("://")[2].partition("/")[0]
    return info.get(f"{protocol}_username"), place.lower().removesuffix(":443").strip("[]")


def host_accounts(node: Node) -> list[str]:
    """Return the prefixes of the keys that take the host's credentials: those of one user at one address."""
    info = node["driver_info"]
    needed = [protocol for protocol in _protocols(node) if f"{protocol}_password" in info]
    if not needed:
        return []
    others = [protocol for protocol in _PROTOCOLS if f"{protocol}_password" in info]
    own = _account(info, needed[0])
    return [protocol for protocol in dict.fromkeys((*needed, *others)) if _account(info, protocol) == own]


def username_of(node: Node) -> str:
    protocols = host_accounts(node) or _protocols(node) or ["redfish"]
    return str(node["driver_info"].get(f"{protocols[0]}_username") or "")


def has_password(node: Node) -> bool:
    """Return whether the node signs in with a password that only the host's own can replace."""
    return any(has_mask(node["driver_info"][f"{protocol}_password"]) for protocol in host_accounts(node))


def other_secrets(node: Node) -> list[str]:
    """Return the masked keys that the node cannot be run without, and that the host's password does not replace."""
    prefixes = tuple(f"{protocol}_" for protocol in _protocols(node))
    spared = {*_NEVER_NEEDED, *(f"{protocol}_password" for protocol in host_accounts(node))}
    return sorted(
        key
        for key, value in node["driver_info"].items()
        if key.startswith(prefixes) and key.endswith(_NEEDED_ENDINGS) and key not in spared and has_mask(value)
    )


def unsupplied(keys: list[str], *ironics: Ironic | None) -> list[str]:
    """Return those of the keys that none of these Ironics has a default for."""
    return [key for key in keys if not any(ironic and ironic.driver_info.get(key) for ironic in ironics)]


def secret_fields(node: Node, ironic: Ironic | None) -> dict[str, Any]:
    """Return the host's fields that say what a copy of its node would have to be given."""
    return {"node_has_password": has_password(node), "missing_secrets": unsupplied(other_secrets(node), ironic)}
