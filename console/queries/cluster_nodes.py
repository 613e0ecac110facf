"""This module reports what Kubernetes says of a cluster's machines."""

from console.queries.clusters import ClusterSummary, StatusStyle
from inventory.models import Cluster, Host

NOT_READY = StatusStyle("Not Ready", "bad", "x-circle")


def node_note(cluster: Cluster, host: Host) -> StatusStyle | None:
    seen = cluster.kubernetes
    if not (seen and seen.last_seen and host.machine.joined):
        return None
    link = seen.link_of(host)
    if not link.get("name"):
        style = StatusStyle("No Node", "warning", "cube-transparent")
    else:
        node = "Node" if link["name"] == host.name else f"Node {link['name']}"
        style = (
            StatusStyle(f"{node} Ready", "good", "cube")
            if link["ready"]
            else StatusStyle(f"{node} not Ready", "bad", "cube")
        )
    return StatusStyle(f"{style.words}, last known", "neutral", "clock") if seen.stale else style


def node_problems(summary: ClusterSummary) -> list[tuple[Host, str]]:
    """Return each host whose Node is not Ready or was not linked, with the reason."""
    seen = summary.cluster.kubernetes
    return [(host, problem) for host in summary.hosts if seen and (problem := seen.link_of(host).get("problem"))]
