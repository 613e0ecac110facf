"""Gives addresses to hosts' interfaces, each to one host of a site. Nothing here touches a machine."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from functools import cached_property
from ipaddress import ip_address, ip_interface
from typing import Any, NoReturn
from uuid import UUID

from inventory.base.errors import Conflict, InvalidInput
from inventory.base.locks import Lock, hold_until_commit
from inventory.machine.interfaces import Interface, address_entries, ip_of, reserved_in
from inventory.models import Address, Host, HostState, Network

ADDRESS_TAKEN = "address_taken"


def may_run_a_system(host: Host) -> bool:
    """Return whether the host's disks may hold a system, which may use any address that the host has had."""
    return host.running or host.state == HostState.FAILED or host.uncleaned


def lock_addresses(site_ids: Iterable[int]) -> None:
    for site_id in sorted(set(site_ids)):
        hold_until_commit(Lock.ADDRESSES, str(site_id))


def _refuse(message: str, code: str | None = None) -> NoReturn:
    raise InvalidInput({"interfaces": [message]}, code=code)


class SiteAddresses:
    """This holds a site's networks and who has each address, read in two queries."""

    def __init__(self, site_id: int) -> None:
        self.networks = {
            each.name: each for each in Network.objects.filter(site=site_id).select_related("failure_domain")
        }
        self._subnets = [(each.subnet, each) for each in self.networks.values()]
        self._site_id = site_id
        self.set_aside: set[str] = set()
        # For each network, every address below this number is known to be taken.
        self._searched: dict[str, int] = {}

    @cached_property
    def holders(self) -> dict[str, UUID | None]:
        """Return each address's host. A forgotten host's is None: no network gives it, but an interface may name it."""
        return dict(Address.objects.filter(site=self._site_id).values_list("ip", "host"))

    def network_of(self, ip: str) -> Network | None:
        address = ip_address(ip)
        return next((network for subnet, network in self._subnets if address in subnet), None)

    def next_free(self, network: Network, besides: set[str]) -> str | None:
        (first, last), skipped = network.bounds, network.never_given
        number, unbroken = self._searched.get(network.name, int(first)), True
        while number <= int(last):
            ip = type(first)(number)
            if ip not in skipped and str(ip) not in self.holders and str(ip) not in self.set_aside:
                if str(ip) not in besides:
                    return str(ip)
                unbroken = False
            number += 1
            if unbroken:
                self._searched[network.name] = number
        return None


class AddressPlan:
    """This works out addresses for any number of hosts in memory, so a preview and the real change share it.

    An address that one host gives up is free for another only in a later plan.
    """

    def __init__(self) -> None:
        self._sites: dict[int, SiteAddresses] = {}
        self._planned: dict[UUID | None, Host] = {}

    def site(self, site_id: int) -> SiteAddresses:
        if site_id not in self._sites:
            self._sites[site_id] = SiteAddresses(site_id)
        return self._sites[site_id]

    def set_aside(self, site_id: int, interfaces: list[Interface]) -> None:
        """Note addresses that a later call will ask for, so that no network gives them away before."""
        if ips := {ip for _, entry in address_entries(interfaces) if (ip := ip_of(entry))}:
            self.site(site_id).set_aside |= ips

    def resolve(self, host: Host, interfaces: list[Interface]) -> list[Interface]:
        """Return validated interfaces with an address for each `network` entry, or raise InvalidInput.

        `host.interfaces` are still the earlier ones, whose addresses are kept where they can be.
        """
        interfaces = deepcopy(interfaces)
        entries = [(interface, entry) for interface, entry in address_entries(interfaces) if "dhcp" not in entry]
        if not entries:
            return interfaces
        if host.state == HostState.RETIRED:
            _refuse(f"{host} is retired, so it gets no address. Bring it back into use first.")
        site = self.site(host.site_id)
        for interface, entry in entries:
            self._check(site, host, interface, entry)
        own = {ip for _, entry in entries if (ip := ip_of(entry))}
        # First those that stay on their interface, and then those that move, as from a NIC to a new bond.
        for same_interface in (True, False):
            for interface, entry in entries:
                for earlier, had in address_entries(host.interfaces):
                    fits = had.get("network") == entry.get("network") and "address" in had and ip_of(had) not in own
                    if fits and "address" not in entry and (earlier["name"] == interface["name"] or not same_interface):
                        entry["address"] = had["address"]
                        own.add(had["address"].partition("/")[0])
        for _, entry in entries:
            if "address" not in entry:
                network = site.networks[entry["network"]]
                if not (ip := site.next_free(network, own)):
                    _refuse(
                        f"Network {network} has no free address for {host}. Widen its range, or release a host.",
                        "network_exhausted",
                    )
                entry["address"] = f"{ip}/{network.subnet.prefixlen}"
                own.add(ip)
        site.holders.update(dict.fromkeys(own, host.pk))
        self._planned[host.pk] = host
        return interfaces

    def _check(self, site: SiteAddresses, host: Host, interface: Interface, entry: dict[str, Any]) -> None:
        ip, name = ip_of(entry), interface["name"]
        network = site.networks.get(entry["network"]) if "network" in entry else site.network_of(ip or "")
        if "network" in entry:
            if not network:
                _refuse(f"{name}: {host.site} has no network named {entry['network'][:63]}. Add it, or name another.")
            if network.failure_domain and network.failure_domain != host.failure_domain:
                _refuse(f"{name}: Network {network} is only for hosts in {network.failure_domain}. Name another.")
            if ip and ip_interface(entry["address"]).network != network.subnet:
                _refuse(f"{name}: {entry['address']} is not of {network} ({network.cidr}). Leave the address out.")
        if network and network.vlan and interface.get("vlan", network.vlan) != network.vlan:
            _refuse(f"{name} is VLAN {interface['vlan']}, and network {network} is VLAN {network.vlan}. Correct one.")
        if ip and network and (ip == network.gateway or ip_address(ip) in reserved_in(network.subnet)):
            _refuse(f"{name}: {ip} is the gateway, network or broadcast address of {network}. Give another.")
        if ip and site.holders.get(ip) not in (None, host.pk):
            _refuse(f"{name}: {self.taken(host.site_id, ip)}", ADDRESS_TAKEN)

    def taken(self, site_id: int, ip: str) -> str:
        """Say who has the address, and how it could be had."""
        row = Address.objects.filter(site=site_id, ip=ip).select_related("host").first()
        holder = row.host if row else self._planned.get(self.site(site_id).holders[ip], "another host")
        if row and row.held:
            return f"The system on {holder} may be using {ip}. Rebuild that host, or release its held addresses."
        return f"{holder} has {ip} already. Give another address, or take it from that host."

    def save(self, hosts: list[Host]) -> None:
        """Make the rows of these saved and locked hosts agree with their interfaces. Lock no host afterwards."""
        if not hosts:
            return
        lock_addresses(host.site_id for host in hosts)
        rows: dict[UUID | None, dict[tuple[int, str], Address]] = defaultdict(dict)
        for row in Address.objects.filter(host__in=hosts):
            rows[row.host_id][row.site_id, row.ip] = row
        now = {site_id: SiteAddresses(site_id) for site_id in {host.site_id for host in hosts}}
        fresh = []
        for host in hosts:
            site = now[host.site_id]
            for interface, entry in address_entries(host.interfaces):
                if not (ip := ip_of(entry)):
                    continue
                if site.holders.get(ip) not in (None, host.pk):
                    raise Conflict(f"{ip} went to another host a moment ago. Ask again.", code=ADDRESS_TAKEN)
                if site.holders.get(ip, host.pk) is None:
                    Address.objects.filter(site=host.site_id, ip=ip).delete()
                site.holders[ip] = host.pk
                rows[host.pk].pop((host.site_id, ip), None)
                place = {"interface": interface["name"], "prefix": int(entry["address"].partition("/")[2])}
                fresh.append(Address(host=host, site_id=host.site_id, ip=ip, network=site.network_of(ip), **place))
            if may_run_a_system(host) or host.operation_id:
                fresh += [
                    Address(host=host, site_id=row.site_id, ip=row.ip, network_id=row.network_id, prefix=row.prefix)
                    for row in rows[host.pk].values()
                ]
        Address.objects.filter(host__in=hosts).delete()
        Address.objects.bulk_create(fresh, batch_size=1000)
