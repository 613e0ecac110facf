"""Collects the names, ids and addresses by which each machine can be recognised, from Ironyard's records alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from inventory.machine.network_data import own_address, static_addresses
from inventory.models import Cluster, Host, HostArchive, Resource


@dataclass(frozen=True)
class MachineIdentity:
    host_id: str
    name: str
    system_uuid: str = ""
    # What a provider ID or the label metal3.io/uuid may call it.
    ids: frozenset[str] = frozenset()
    # Its BareMetalHost, as namespace/name.
    resource: str = ""
    addresses: frozenset[str] = frozenset()
    running: bool = True


def identities(cluster: Cluster, hosts: Sequence[Host]) -> list[MachineIdentity]:
    """Return the identities of the machines that may have a Node. An erased one has none, whatever Kubernetes says."""
    addresses = _addresses(cluster, hosts)
    resources = Resource.objects.in_bulk([host.resource_id for host in hosts if host.resource_id])
    return [
        _identity(host, addresses[host], resources.get(host.resource_id))
        for host in hosts
        if host.running or host.machine.joined
    ]


def _identity(host: Host, addresses: set[str], resource: Resource | None) -> MachineIdentity:
    ids = (host.pk, host.node_uuid, resource and resource.uid)
    return MachineIdentity(
        str(host.pk),
        host.name.lower(),
        (host.hardware or {}).get("system_uuid") or "",
        frozenset(str(each) for each in ids if each),
        f"{resource.namespace}/{resource.name}" if resource else "",
        frozenset(addresses),
        host.running,
    )


def _addresses(cluster: Cluster, hosts: Sequence[Host]) -> dict[Host, set[str]]:
    """Return the addresses that belong to each host alone.

    An inspected address is often a lease that has since gone elsewhere, so one that two records have is nobody's.
    """
    archives = HostArchive.objects.filter(host__in=hosts).only("deployment_sealed")
    drives = {archive.pk: archive.deployment.get("config_drive") or {} for archive in archives}
    static = {host: static_addresses(drives.get(host.pk, {}).get("network_data")) for host in hosts}
    inspected = {host: _inspected_addresses(host) for host in hosts}
    given = Counter(address for host in hosts for address in static[host])
    had = Counter(address for host in hosts for address in static[host] | inspected[host])
    # With a certificate for the VIP, a kubelet could pose as the API server.
    return {
        host: ({a for a in static[host] if given[a] == 1} | {a for a in inspected[host] if had[a] == 1})
        - {cluster.api_vip}
        for host in hosts
    }


def _inspected_addresses(host: Host) -> set[str]:
    written = [nic.get(family) for nic in (host.hardware or {}).get("nics") or [] for family in ("ipv4", "ipv6")]
    return set(filter(None, map(own_address, written)))
