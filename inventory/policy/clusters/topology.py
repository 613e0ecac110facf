"""Converts a cluster's rows into the terms that placement and resilience work with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.db.models import Exists, OuterRef

from inventory.models import Cluster, ClusterState, FailureDomain, Host, HostState, Site, Spread
from inventory.policy.clusters import resilience
from inventory.policy.clusters.placement import CONTROL_PLANE, WORKER, Domain, Member
from inventory.policy.clusters.quorum import control_plane_size, is_up
from inventory.policy.clusters.resilience import Scenario, Standing


def hosts_of(cluster: Cluster) -> list[Host]:
    return hosts_of_all([cluster] if cluster.pk else [])


def hosts_of_all(clusters: Sequence[Cluster]) -> list[Host]:
    """Return the clusters' hosts, with the control plane first and each role by number."""
    hosts = Host.objects.filter(cluster__in=clusters)
    related = hosts.select_related("site", "ironic", "failure_domain", "machine")
    found, by_id = list(related.order_by("role", "machine__number")), {cluster.pk: cluster for cluster in clusters}
    for host in found:
        # Shared, so that what was seen of the cluster's Nodes is read once.
        host.cluster = by_id[host.cluster_id or 0]
    return found


def domain_of(host: Host) -> Domain:
    return Domain(host.site.name, host.failure_domain.name if host.failure_domain else "")


class Geography:
    """The sites and failure domains of some clusters, read once for all of them."""

    def __init__(self, *clusters: Cluster) -> None:
        site_ids = {site for cluster in clusters for site in cluster.site_ids}
        managed = Host.objects.filter(managed=True)
        loose = managed.filter(site=OuterRef("pk"), failure_domain=None)
        self._sites = list(Site.objects.filter(pk__in=site_ids).annotate(has_loose=Exists(loose)).order_by("name"))
        domains = FailureDomain.objects.filter(site__in=site_ids).select_related("site")
        self._domains = list(domains.annotate(has_hosts=Exists(managed.filter(failure_domain=OuterRef("pk")))))

    def sites_of(self, cluster: Cluster) -> list[Any]:
        return [site for site in self._sites if site.pk in cluster.site_ids]

    def domains_of(self, cluster: Cluster) -> tuple[list[Domain], frozenset[Domain]]:
        """Return the domains that the cluster is spread over, and those that may hold no control plane."""
        known = {Domain(row.site.name, row.name): row for row in self._domains if row.site_id in cluster.site_ids}
        barred = frozenset(each for each, row in known.items() if not row.holds_control_plane)
        if cluster.failure_domains:
            return sorted(each for each in known if str(each) in cluster.failure_domains), barred
        # A domain is created on first use, so an empty one may be no more than a slip.
        domains = [each for each, row in known.items() if row.has_hosts]
        # Hosts in no domain could be in any, so a strict cluster has them only where a site has no domains at all.
        divided = {each.site for each in domains} if cluster.spread == Spread.STRICT else set()
        loose = [
            Domain(site.name, "") for site in self.sites_of(cluster) if site.has_loose and site.name not in divided
        ]
        return sorted(domains + loose), barred


def domains_of(cluster: Cluster) -> tuple[list[Domain], frozenset[Domain]]:
    return Geography(cluster).domains_of(cluster)


def member_of(host: Host) -> Member:
    broken = host.state == HostState.FAILED or bool(host.health_problems) or not host.machine.joined
    broken = broken or host.power == "off" or host.maintenance
    return Member(
        str(host.pk),
        host.name,
        domain_of(host),
        host.role,
        expendable=(broken, host.machine.number),
        protected=host.protected and not host.machine.protected_by_cluster,
    )


def standing_of(host: Host, role: str) -> Standing:
    hardware = host.hardware or {}
    cpus, memory_mb = hardware.get("cpu", {}).get("count") or 0, hardware.get("memory_mb") or 0
    return Standing(role, domain_of(host), host.ironic.name if host.ironic else None, cpus=cpus, memory_mb=memory_mb)


def serves(cluster: Cluster, host: Host) -> bool:
    return host.machine.joined and is_up(host) and not cluster.is_known_not_ready(host)


def standings_now(cluster: Cluster, hosts: Sequence[Host]) -> list[Standing]:
    """Return each machine's present standing. A cluster that does not run is taken as it would be if it did."""
    standings = [standing_of(host, host.role) for host in hosts]
    if cluster.state != ClusterState.RUNNING:
        return standings
    return [replace(standing, up=serves(cluster, host)) for standing, host in zip(standings, hosts, strict=True)]


def what_if(cluster: Cluster, hosts: Sequence[Host]) -> list[Scenario]:
    return resilience.scenarios(standings_now(cluster, hosts), control_plane_size(cluster, hosts))


def risks_of(cluster: Cluster, standings: Sequence[Standing], geography: Geography | None = None) -> list[str]:
    domains, barred = (geography or Geography(cluster)).domains_of(cluster)
    named = [each for each in domains if each.name]
    spread_over = {CONTROL_PLANE: [each for each in named if each not in barred], WORKER: named}
    misplaced = sorted({str(each.domain) for each in standings if each.role == CONTROL_PLANE and each.domain in barred})
    return resilience.risks(standings, cluster.wanted, spread_over) + [
        f"{domain} is barred from the control plane, and holds some of it." for domain in misplaced
    ]


def place_of(host: Host) -> dict[str, str]:
    domain = domain_of(host)
    return {
        "site": domain.site,
        "failure_domain": domain.name,
        "zone": "-".join(filter(None, domain))[:63].rstrip("-_."),
    }
