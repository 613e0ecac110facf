"""What an update of a cluster writes to one machine, and the checks that it repeats when it reaches that machine."""

from collections.abc import Sequence
from typing import Any

from inventory.base.errors import Conflict
from inventory.models import Cluster, Host, Rollout
from inventory.policy.clusters import topology
from inventory.policy.clusters.outdated import Wanted
from inventory.services.clusters.config_drives import config_drives


def joining_drives(cluster: Cluster, hosts: Sequence[Host]) -> dict[Host, dict[str, Any]]:
    """Return each machine's whole config drive. None founds the cluster, and no part of an earlier drive is kept."""
    for host in hosts:
        host.machine.founder = False
    return {
        host: {"user_data": None, "network_data": None} | own for host, own in config_drives(cluster, hosts).items()
    }


def own_params(rollout: Rollout, host: Host) -> dict[str, Any]:
    """Return the params that the host gets besides the rollout's, once `update_refusal` has passed it."""
    if not (rollout.updates_cluster and rollout.cluster):
        return {}
    (machine,) = [each for each in topology.hosts_of(rollout.cluster) if each.pk == host.pk]
    return joining_drives(rollout.cluster, [machine])[machine]


def update_refusal(rollout: Rollout, host: Host) -> Conflict | None:
    """Refuse a machine if its cluster is no longer as the update found it. That can happen before a retry."""
    if not rollout.updates_cluster:
        return None
    cluster = host.cluster
    if cluster is None or cluster.pk != rollout.cluster_id or not host.machine.joined:
        return Conflict(f"{host} has left the cluster, so it was left alone.", code="host_changed")
    plan = rollout.hosts.values_list("plan", flat=True).get(subject_id=str(host.pk))
    if (
        str(cluster.image) != rollout.params["image"]
        or Wanted(cluster).template_digest(host) != plan["template_digest"]
    ):
        return Conflict(
            f"The image or the templates of {cluster} have changed since this update was asked for, so {host} was "
            "left as it is. Cancel this update, and start another.",
            code="plan_changed",
        )
    return None
