"""Failure domains as Cluster API should know them, and where it has put each control plane."""

from collections import Counter, defaultdict
from typing import Any

from inventory.models import Host, ManagementCluster
from inventory.policy.clusters.placement import Domain, keeps_quorum
from inventory.policy.clusters.topology import domain_of


def domain_report(management: ManagementCluster) -> dict[str, list[dict[str, Any]]]:
    hosts = Host.objects.filter(resource__management_cluster=management).defer("hardware")
    by_domain: dict[tuple[str, str], list[Any]] = defaultdict(list)
    by_cluster: dict[tuple[str, str], Counter[Domain]] = defaultdict(Counter)
    for host in hosts.select_related("site", "failure_domain", "resource"):
        assert host.resource
        if host.failure_domain:
            by_domain[host.resource.namespace, host.failure_domain.name].append(host)
        if host.resource.control_plane and host.resource.cluster_name:
            by_cluster[host.resource.namespace, host.resource.cluster_name][domain_of(host)] += 1
    return {
        "failure_domains": [_offer(*key, members) for key, members in sorted(by_domain.items())],
        "clusters": [_placed(*key, held) for key, held in sorted(by_cluster.items())],
    }


def _offer(namespace: str, name: str, hosts: list[Any]) -> dict[str, Any]:
    resources = [host.resource for host in hosts]
    return {
        "namespace": namespace,
        "name": name,
        "sites": sorted({host.site.name for host in hosts}),
        "control_plane": all(host.failure_domain.holds_control_plane for host in hosts),
        "hosts": len(hosts),
        "free": sum(
            each.governs and each.state == "available" and not (each.problem or each.consumer) for each in resources
        ),
    }


def _placed(namespace: str, name: str, held: Counter[Domain]) -> dict[str, Any]:
    risks = []
    if held.total() >= 3 and not keeps_quorum(held):
        fullest, most = held.most_common(1)[0]
        risks.append(
            f"Losing {fullest} loses the quorum: it holds {most} of the {held.total()} control-plane machines."
        )
    counts = {str(domain): count for domain, count in sorted(held.items())}
    return {"namespace": namespace, "name": name, "control_plane": counts, "risks": risks}
