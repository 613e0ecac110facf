"""Checks a host's interfaces against its inspected NICs, and makes its config drive's network data from them."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from inventory.base.errors import InvalidInput
from inventory.machine.interfaces import Interface, address_entries, ip_of
from inventory.machine.network_data import configured, network_data_for, nic_faults, nic_macs, static_ips
from inventory.models import Host, HostArchive
from inventory.preflight.findings import HOW_TO_OVERRIDE, PREFLIGHT_FAILED
from inventory.preflight.records import Records
from inventory.services.networks.addresses import AddressPlan, SiteAddresses


def sets_up_network(host: Host) -> bool:
    """Return whether the interfaces become network data.

    With no address among them, the image's own DHCP is left alone. An OpenShift machine reads only nmstate.
    """
    return any(address_entries(host.interfaces)) and not (host.cluster and host.cluster.network_plan)


def interface_faults(host: Host, interfaces: list[Interface], archive: HostArchive | None = None) -> list[str]:
    """Return where the interfaces differ from the inspected NICs. A host that the agent has not inspected has none."""
    records = Records(host, archive=archive)
    if not (inspected := records.macs()):
        return []
    used = {each["name"] for each in configured(interfaces)}
    macs = nic_macs([each for each in interfaces if "mac" in each or each["name"] in used], records.nics, host.boot_mac)
    return list(nic_faults(macs, inspected))


def refuse_unknown_nics(host: Host, earlier: list[Interface]) -> None:
    """Refuse an edit that names a NIC which the machine lacks. A fault that it had before does not stop the edit."""
    if faults := interface_faults(host, host.interfaces):
        known = interface_faults(host, earlier)
        if new := [fault for fault in faults if fault not in known]:
            raise InvalidInput({"interfaces": new}, code="unknown_nic")


def network_data_of(
    host: Host, archive: HostArchive | None = None, addresses: AddressPlan | None = None, *, checked: bool = True
) -> dict[str, Any]:
    """Return the network data for a host that has all of its addresses, or raise InvalidInput."""
    records, interfaces = Records(host, archive=archive), deepcopy(configured(host.interfaces))
    macs = nic_macs(interfaces, records.nics, host.boot_mac)
    if faults := list(nic_faults(macs, records.macs() if checked else ())):
        advice = [] if any(nic_faults(macs, ())) else [HOW_TO_OVERRIDE]
        raise InvalidInput({"interfaces": faults + advice}, code=PREFLIGHT_FAILED)
    _add_gateways_and_dns(interfaces, (addresses or AddressPlan()).site(host.site_id))
    return network_data_for(interfaces, macs)


def _add_gateways_and_dns(interfaces: list[Interface], site: SiteAddresses) -> None:
    """Fill in what each address's network states. A family keeps one gateway: the first stated, else the first."""
    routed = set()
    entries = [entry for _, entry in address_entries(interfaces)]
    for entry in sorted(entries, key=lambda entry: "gateway" not in entry):
        if not (ip := ip_of(entry)):
            continue
        if network := site.network_of(ip):
            entry.setdefault("dns", network.dns)
            if int(entry["address"].partition("/")[2]) <= network.subnet.prefixlen:
                entry.setdefault("gateway", network.gateway)
        is_ipv6 = ":" in ip
        if is_ipv6 in routed:
            entry["gateway"] = None
        elif entry.get("gateway"):
            routed.add(is_ipv6)


def refuse_one_address_for_many(hosts: Sequence[Host], params: dict[str, Any]) -> None:
    if len(hosts) > 1 and static_ips(params.get("network_data")):
        message = (
            f"It has a static address, which all {len(hosts):,} hosts would get. Leave it out and give each host its "
            "own interfaces, or send it to one host."
        )
        raise InvalidInput({"params.network_data": [message]}, code="shared_address")
