"""What Kubernetes says of a cluster's machines."""

from console.fleet.clusters import Look, Outlook
from inventory.models import Cluster, Host

NOT_READY = Look("Not Ready", "bad", "x-circle")


def node_note(cluster: Cluster, host: Host) -> Look | None:
    seen = cluster.kubernetes
    if not (seen and seen.last_seen and host.machine.joined):
        return None
    link = seen.link_of(host)
    if not link.get("name"):
        look = Look("No Node", "warning", "cube-transparent")
    else:
        node = "Node" if link["name"] == host.name else f"Node {link['name']}"
        look = Look(f"{node} Ready", "good", "cube") if link["ready"] else Look(f"{node} not Ready", "bad", "cube")
    return Look(f"{look.words}, last known", "neutral", "clock") if seen.stale else look


def node_problems(outlook: Outlook) -> list[tuple[Host, str]]:
    """Why each machine's Node is not Ready, or was not linked."""
    seen = outlook.cluster.kubernetes
    return [(host, problem) for host in outlook.hosts if seen and (problem := seen.link_of(host).get("problem"))]
