"""Holds the addresses that a deployment writes, and returns a host's addresses once no system can be using them."""

import json
import re
from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any
from uuid import UUID

from inventory.base.errors import InvalidInput
from inventory.machine.interfaces import Interface, address_entries
from inventory.machine.network_data import static_ips
from inventory.models import Address, Host, HostArchive
from inventory.preflight.findings import HOW_TO_OVERRIDE
from inventory.services.networks.addresses import ADDRESS_TAKEN, AddressPlan, lock_addresses, may_run_a_system

Deployment = dict[str, Any]


def _lacks_addresses(host: Host) -> bool:
    return any("network" in entry and "address" not in entry for _, entry in address_entries(host.interfaces))


def _ips_of(deployment: Deployment) -> set[str]:
    return static_ips((deployment.get("config_drive") or {}).get("network_data"))


def with_addresses(host: Host, addresses: AddressPlan, *, lock: bool = False) -> Host:
    """Return the host, or a copy with new addresses in the place of those that it has returned. Nothing is stored."""
    if not _lacks_addresses(host):
        return host
    if lock:
        lock_addresses([host.site_id])
    addressed = copy(host)
    addressed.interfaces = addresses.resolve(host, host.interfaces)
    return addressed


def refuse_addresses_of_others(host: Host, deployment: Deployment) -> None:
    """Refuse raw network data that has another host's address. The data is secret, so the address is not quoted."""
    if deployment.get("from_interfaces") or not (ips := _ips_of(deployment)):
        return
    rows = Address.objects.filter(site=host.site_id, ip__in=ips, host__isnull=False).exclude(host=host)
    if host.cluster_id or host.resource_id:
        # Its cluster or Metal3 hands an address from one machine to the next, by rules of its own.
        rows = rows.exclude(interface="")
    taken = list(rows.select_related("host"))
    archive = (
        HostArchive.objects.filter(host=host).only("deployment_sealed").first() if taken and host.running else None
    )
    # A rebuild may keep what the host runs with now.
    in_use = _ips_of(archive.deployment) if archive else set()
    if row := next((row for row in taken if row.ip not in in_use), None):
        message = f"It has a static address that {row.host} has or may be using. Give another."
        raise InvalidInput({"params.network_data": [message, HOW_TO_OVERRIDE]}, code=ADDRESS_TAKEN)


def take_addresses(host: Host, addressed: Host, deployment: Deployment, *, checked: bool) -> None:
    """Store what `with_addresses` gave the locked host, and hold the addresses of raw network data for it."""
    addresses = AddressPlan()
    raw = set() if deployment.get("from_interfaces") else _ips_of(deployment)
    if raw:
        lock_addresses([host.site_id])
        if checked:
            # Another request may have taken one since the first check, which held no lock.
            refuse_addresses_of_others(host, deployment)
    if addressed is not host:
        addresses.save([addressed])
        host.interfaces = addressed.interfaces
    if raw:
        site = addresses.site(host.site_id)
        rows = [Address(host=host, site_id=host.site_id, ip=ip, network=site.network_of(ip)) for ip in raw]
        Address.objects.bulk_create(rows, ignore_conflicts=True, batch_size=1000)


def settle_addresses(host: Host, deployment: Deployment, *, had_a_system: bool, deployed: bool) -> None:
    """Return what an operation has freed. The caller has locked the host and settled its state, and saves it.

    `deployment` is what the operation began to write, if anything.
    """
    held = host.addresses.filter(interface="")
    if ips := _ips_of(deployment):
        # The machine that was given a held address last is the one to hold it.
        Address.objects.filter(site=host.site_id, ip__in=ips, interface="").update(host=host, former_host="")
    if not may_run_a_system(host) and not host.operation_id:
        held.delete()
        if had_a_system:
            _return_to_networks(host)
    elif deployed and (drive := deployment.get("config_drive")) is not None:
        # User data may set up an address too, and a rebuild keeps that.
        text = json.dumps(drive.get("user_data"))
        freed = [row.pk for row in held if row.ip not in ips and not _mentions(text, row.ip)]
        held.filter(pk__in=freed).delete()


def _mentions(text: str, ip: str) -> bool:
    return bool(re.search(rf"{re.escape(ip)}(?![0-9a-f])", text, re.IGNORECASE))


def _without_given(interfaces: list[Interface]) -> tuple[list[Interface], list[str]]:
    interfaces = deepcopy(interfaces)
    given = [entry.pop("address", "") for _, entry in address_entries(interfaces) if "network" in entry]
    return interfaces, [address.partition("/")[0] for address in given if address]


def _return_to_networks(host: Host) -> None:
    host.interfaces, given = _without_given(host.interfaces)
    host.addresses.filter(ip__in=given).delete()


def return_all(host: Host) -> None:
    """Take every address, static ones too, from a locked host that has been erased for good. The caller saves it."""
    host.interfaces = [
        each | {"addresses": [entry for entry in each["addresses"] if "dhcp" in entry]} for each in host.interfaces
    ]
    host.addresses.all().delete()


def outlive(hosts: Sequence[Host]) -> None:
    """Keep networks from giving away the addresses of hosts that are forgotten while they may run a system."""
    names: dict[UUID | None, str] = {
        host.pk: host.name for host in hosts if may_run_a_system(host) or host.operation_id
    }
    rows = list(Address.objects.filter(host__in=names, network__isnull=False))
    for row in rows:
        row.former_host, row.host, row.interface = names[row.host_id], None, ""
    Address.objects.bulk_update(rows, ["former_host", "host", "interface"], batch_size=500)
