"""When to look at a cluster: soon after a Node or a request changes, and every few seconds anyway."""

import threading
import time

from inventory.connections import release_connection
from inventory.errors import IronyardError
from inventory.locks import Lock
from inventory.models import ClusterConnection, ConnectionStatus
from inventory.workload import observations
from workflows.kubernetes.client import Kube, KubernetesError
from workflows.kubernetes.keeper import Keeper
from workflows.kubernetes.watching import Follower
from workflows.workload.approval import REQUESTS
from workflows.workload.looking import NODES, Looker

LOOK_SECONDS = 10
TICK_SECONDS = 0.25
# After each look it rests this many times as long, so that a large, busy cluster does not take the worker over.
REST_FACTOR = 4


def workload_loops() -> Keeper:
    return Keeper(Lock.WORKLOAD, _editions, follow)


def _editions() -> dict[int, object]:
    rows = ClusterConnection.objects.values_list("cluster", "pk", "cluster__approve_certificates")
    return {cluster: edition for cluster, *edition in rows}


def follow(cluster_id: int, stopping: threading.Event) -> None:
    if not (seen := ClusterConnection.objects.select_related("cluster").filter(cluster=cluster_id).first()):
        return
    try:
        # With an empty one, `Kube` would turn to the cluster that the worker itself runs in.
        if not (kubeconfig := seen.cluster.kubeconfig):
            raise KubernetesError("It has no kubeconfig.")
        kube = Kube(kubeconfig)
    except (KubernetesError, IronyardError, ValueError) as error:
        observations.record(seen, ConnectionStatus.DOWN, str(error))
        return
    changed, ending, looker = threading.Event(), threading.Event(), Looker(seen.pk, kube, stopping)
    try:
        for path in (NODES, REQUESTS) if seen.cluster.approve_certificates else (NODES,):
            follower = Follower(kube, path, lambda _: changed.set())
            threading.Thread(target=follower.run, args=[ending], daemon=True).start()
        while not stopping.is_set():
            changed.clear()
            began = time.monotonic()
            looker.look()
            release_connection()
            due = time.monotonic() + LOOK_SECONDS
            stopping.wait(min(REST_FACTOR * (time.monotonic() - began), LOOK_SECONDS))
            while not (stopping.wait(TICK_SECONDS) or changed.is_set() or time.monotonic() >= due):
                pass
    finally:
        ending.set()
        kube.close()
