"""Relates an InfiniBand NIC's 20-byte address to the MAC and the DHCP client id that its port has in Ironic."""

import re
from typing import Any

_TWENTY_BYTES = re.compile(r"[0-9a-f]{2}([:-])[0-9a-f]{2}(\1[0-9a-f]{2}){18}")
_CLIENT_ID = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){1,63}")
# Mellanox's boot firmware and the agent both put this before the port's GUID.
_CLIENT_ID_PREFIX = "ff:00:00:00:00:00:02:00:00:02:c9:00"


def infiniband_address(value: object) -> str | None:
    """Return the value in lower case with colons if it is a 20-byte address, or else None."""
    text = value.strip().lower() if isinstance(value, str) else ""
    return text.replace("-", ":") if _TWENTY_BYTES.fullmatch(text) else None


def reported_client_id(value: object) -> str | None:
    """Return the value in lower case with colons if it is a client id, or else None."""
    text = value.strip().lower().replace("-", ":") if isinstance(value, str) else ""
    return text if _CLIENT_ID.fullmatch(text) else None


def _guid(address: str) -> list[str]:
    return address.split(":")[-8:]


def port_mac(address: str) -> str:
    """Return the address that Ironic's port has: the GUID without its middle two bytes. A MAC is returned as it is."""
    if not infiniband_address(address):
        return address
    guid = _guid(address)
    return ":".join(guid[:3] + guid[5:])


def client_id_of(address: str) -> str:
    """Return the client id that the agent would report for a 20-byte address."""
    return ":".join([_CLIENT_ID_PREFIX, *_guid(address)])


def client_ids_by_mac(interfaces: list[dict[str, Any]], nics: list[dict[str, Any]]) -> dict[str, str]:
    """Return the client ids of a host's interfaces and inspected NICs, by their ports' addresses. Inspection wins."""
    found = {}
    for each in (*interfaces, *nics):
        address = each.get("mac") or each.get("infiniband_address")
        if address and (client_id := each.get("client_id") or (infiniband_address(address) and client_id_of(address))):
            found[port_mac(address)] = client_id
    return found
