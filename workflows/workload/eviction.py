"""Drains the Node of a rollout's host, and uncordons it afterwards.

Each function makes one bounded pass that is safe to repeat. Call it outside a transaction, until it returns "".
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.db.models import Exists

from inventory.base.errors import IronyardError, OperationFailed
from inventory.machine.hardware import storable
from inventory.models import Cluster, Host, HostStage, OperationState, Rollout, RolloutHost, RolloutHostState
from inventory.policy.actions import ACTIONS
from inventory.policy.restore_pause import PAUSED, is_paused
from inventory.serializers.drains import DRAIN_SECONDS
from inventory.workload.cordons import is_held_by_another
from inventory.workload.nodes import KubeNode
from inventory.workload.pods import tolerates_cordon
from workflows.kubernetes.client import Kube, KubernetesError
from workflows.workload import draining

UNCORDON_SECONDS = 600
# A longer gap between two passes is a pause or an outage of ours, and does not count towards a deadline.
LONGEST_GAP_SECONDS = 120
# A kubelet's report may change the Node between our read and our write.
WRITE_ATTEMPTS = 3
_STOPPED = "It is no longer to be drained."


def drain_host(row: RolloutHost) -> str:
    """Cordon the host's Node and evict its pods. Return what the drain waits for, or "" if the host may go down.

    After the deadline this raises `OperationFailed`, and the Node is still to be uncordoned.
    """
    rollout = row.rollout
    if not ACTIONS[rollout.kind].takes_host_down(rollout.params, row.plan):
        return ""
    host = Host.objects.select_related("cluster__connection").filter(pk=row.host_id).first() if row.host_id else None
    if not (host and host.cluster and host.cluster.kubernetes):
        return ""
    if is_paused():
        return PAUSED
    row.refresh_from_db(fields=["cordoned", "drain"])
    try:
        wait = _drain(row, host.cluster, host)
    except KubernetesError as error:
        wait = f"Its Node cannot be drained. {draining.explained(error)}"
    wait, limit = storable(wait), rollout.drain.get("timeout_seconds", DRAIN_SECONDS)
    # It is recorded even with no wait, which has `uncordon_host` clear what a later attempt must not inherit.
    waited = _waited(row, "drain") if wait or row.drain else 0
    if wait and waited > limit:
        raise OperationFailed(
            f"Its Node was not drained within {limit} seconds, so the machine was not touched. {wait} "
            "Fix the cause and retry the failed hosts, or skip this one.",
            code="drain_failed",
        )
    return wait


def uncordon_host(row: RolloutHost) -> str:
    """Lift the cordon that the rollout set, if any. Return what that waits for, or "" once nothing is left to do.

    After the deadline this raises `OperationFailed`, once, and leaves the Node to a person.
    """
    if not (row.cordoned or row.drain.get("waits")):
        return ""
    row.refresh_from_db(fields=["cordoned", "drain"])
    if row.cordoned and (name := row.drain.get("node")):
        if is_paused():
            return PAUSED
        cluster = Cluster.objects.filter(pk=row.drain["cluster"]).exclude(kubeconfig_sealed="").first()
        if not cluster:
            raise _give_up(row, "Its cluster has no kubeconfig any more.")
        try:
            with _connected(cluster) as kube:
                _uncordon(kube, row)
        except KubernetesError as error:
            cause = storable(draining.explained(error))
            if _waited(row, "uncordon") > UNCORDON_SECONDS:
                raise _give_up(row, cause) from None
            return f"Node {name} cannot be uncordoned. {cause}"
    _store(row, cordoned=False, waits={}, tolerant=None)
    return ""


def _drain(row: RolloutHost, cluster: Cluster, host: Host) -> str:
    seen = cluster.connection
    link = seen.link_of(host)
    if not link.get("name"):
        if seen.stale:
            return f"Its Node is not known. {seen.status_detail or 'No worker has read the Nodes of its cluster.'}"
        return f"Its Node is not known. {link['problem']}" if link else ""
    with _connected(cluster) as kube:
        node = draining.get_node(kube, link["name"])
        if not node or node.uid != link["uid"]:
            return f"Node {link['name']} was deleted or replaced, and the cluster's Nodes have not been read since."
        if row.cordoned and row.drain["node"] != node.name:
            _uncordon(kube, row)
        if not node.unschedulable:
            # If the pods cannot be listed, a cordon would be of no use.
            draining.pods_on(kube, node)
        if wait := _cordon(kube, row, cluster, node):
            return wait
        pods = draining.pods_on(kube, node)
        if row.drain.get("tolerant") is None:
            _store(row, tolerant=[pod["metadata"]["uid"] for pod in pods if tolerates_cordon(pod)])
        # The successor of a pod that tolerates the cordon may land here again, and evicting those would never end.
        pods = [pod for pod in pods if not tolerates_cordon(pod) or pod["metadata"]["uid"] in row.drain["tolerant"]]
        wait = draining.evict_pods(kube, node, pods, row.rollout.drain)
    return wait and f"Node {node.name} is being drained. {wait}"


def _cordon(kube: Kube, row: RolloutHost, cluster: Cluster, node: KubeNode) -> str:
    """See that the Node is cordoned. A cordon that an ended rollout left behind becomes this one's."""
    if is_held_by_another(node, row):
        return f"Rollout {node.cordoned_by} has cordoned Node {node.name}, and is not done with it."
    theirs = node.unschedulable and not node.cordoned_by
    note = f"Someone else cordoned Node {node.name}, so it stays cordoned." if theirs else ""
    drain = row.drain | {"cluster": cluster.pk, "node": node.name, "note": note}
    cordoned = not theirs or node.marked_by == str(row.rollout_id)
    # With a join, PostgreSQL would not check the stage again after it has waited for the row's lock.
    running = Exists(Rollout.objects.filter(pk=row.rollout_id, state=OperationState.RUNNING, ending=""))
    due = RolloutHost.objects.filter(running, pk=row.pk, stage=HostStage.DRAINING, state=RolloutHostState.RUNNING)
    if not due.update(cordoned=cordoned, drain=drain):
        return _STOPPED
    row.cordoned, row.drain = cordoned, drain
    if not theirs and node.cordoned_by != str(row.rollout_id):
        try:
            draining.cordon(kube, node, str(row.rollout_id))
        except KubernetesError as error:
            if error.status not in (404, 409):
                raise
            return f"Node {node.name} changed while it was being cordoned."
        if not due.exists():
            # A pass that another worker has taken over may get here after that worker found nothing to uncordon.
            _uncordon(kube, row)
            return _STOPPED
    return ""


def _uncordon(kube: Kube, row: RolloutHost) -> None:
    """Uncordon the Node if it has this rollout's mark. One that has registered anew under its name has none."""
    for attempts_left in reversed(range(WRITE_ATTEMPTS)):
        node = draining.get_node(kube, row.drain["node"])
        if not node or node.marked_by != str(row.rollout_id):
            return
        try:
            return draining.uncordon(kube, node)
        except KubernetesError as error:
            if error.status not in (404, 409) or not attempts_left:
                raise


def _give_up(row: RolloutHost, cause: str) -> OperationFailed:
    name = row.drain["node"]
    note = f"Node {name} may still be cordoned. {cause} Check its machine, then run: kubectl uncordon {name}"
    _store(row, cordoned=False, waits={}, tolerant=None, note=note)
    return OperationFailed(note, code="left_cordoned")


@contextmanager
def _connected(cluster: Cluster) -> Iterator[Kube]:
    try:
        # With an empty one, `Kube` would fall back on the cluster that the worker itself runs in.
        if not (kubeconfig := cluster.kubeconfig):
            raise KubernetesError("Its cluster has no kubeconfig.")
        kube = Kube(kubeconfig)
    except (IronyardError, ValueError) as error:
        raise KubernetesError(str(error)) from None
    with closing(kube):
        try:
            yield kube
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise KubernetesError("Its answer is not that of a Kubernetes API server.") from error


def _waited(row: RolloutHost, what: str) -> float:
    """Add the time since the last pass to the seconds that were spent waiting for this, and return their sum."""
    now, waits = time.time(), row.drain.get("waits", {})
    seconds, last = waits.get(what, (0, now))
    seconds += min(max(now - last, 0), LONGEST_GAP_SECONDS)
    _store(row, waits=waits | {what: [seconds, now]})
    return float(seconds)


def _store(row: RolloutHost, cordoned: bool | None = None, **changes: Any) -> None:
    row.drain = row.drain | changes
    fields: dict[str, Any] = {"drain": row.drain}
    if cordoned is not None:
        row.cordoned = fields["cordoned"] = cordoned
    RolloutHost.objects.filter(pk=row.pk).update(**fields)
