"""Adds the InfiniBand NICs that a file gives outside a host's interfaces: as its boot MAC, or as ports."""

from collections.abc import Callable
from typing import Any

from inventory.formats import fields
from inventory.formats.records import HostRecord
from inventory.machine.infiniband import client_id_of, infiniband_address, port_mac, reported_client_id
from inventory.machine.interfaces import MAX_INTERFACES, Interface, parse_interfaces
from inventory.machine.macs import written_mac
from inventory.machine.network_data import BOOT_NIC


def add_infiniband_nics(host: HostRecord, infiniband: dict[str, Any], warn: Callable[[str], None]) -> None:
    """Give the host an interface for each InfiniBand NIC. `infiniband` has their client ids, by address."""
    if not infiniband:
        return
    interfaces = [dict(each) for each in host.interfaces or []]
    try:
        if len(infiniband) > MAX_INTERFACES:
            raise ValueError(f"Give at most {MAX_INTERFACES} NICs.")
        for written, client_id in infiniband.items():
            _add(interfaces, host.boot_mac, infiniband_address(written) or written_mac(written), client_id)
        host.interfaces = parse_interfaces(interfaces)
    except ValueError as error:
        warn(f"Its InfiniBand address and client id are not kept. {error}")


def _add(interfaces: list[Interface], boot_mac: str | None, address: str | None, given: Any) -> None:
    if not address:
        raise ValueError("A client id has no NIC's address beside it. Add that.")
    client_id = None if fields.says_nothing(given) else reported_client_id(given)
    if not client_id and not fields.says_nothing(given):
        raise ValueError("Write the client id as pairs of hexadecimal digits, with colons.")
    mac = port_mac(address)
    for interface in interfaces:
        if port_mac(interface.get("mac", "")) == mac or (interface["name"] == BOOT_NIC and mac == boot_mac):
            break
    else:
        names = {each["name"] for each in interfaces}
        interface = {"name": next(f"ib{number}" for number in range(len(names) + 1) if f"ib{number}" not in names)}
        interfaces.append(interface)
    address = infiniband_address(interface.get("mac")) or address
    client_id = client_id or interface.get("client_id") or (infiniband_address(address) and client_id_of(address))
    interface |= {"type": "infiniband", "mac": address, "client_id": client_id}
