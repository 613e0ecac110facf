"""Reconciles a cluster soon after a Node or a certificate request changes, and every few seconds anyway."""

import threading
import time

from inventory.base.connections import release_connection
from inventory.base.errors import IronyardError
from inventory.base.locks import Lock
from inventory.models import ClusterConnection, ConnectionStatus
from inventory.workload import observations
from workflows.kubernetes.client import Kube, KubernetesError
from workflows.kubernetes.loop_manager import LoopManager
from workflows.kubernetes.watching import Follower
from workflows.runtime.timings import Timings
from workflows.workload.approval import REQUESTS
from workflows.workload.reconcile import NODES, ClusterReconciler

POLL_SECONDS = 10
TICK_SECONDS = 0.25
# After each reconcile it rests this many times as long, so that a large, busy cluster does not take the worker over.
REST_FACTOR = 4


def workload_loops(timings: Timings) -> LoopManager:
    return LoopManager(Lock.WORKLOAD, _generations, follow, timings)


def _generations() -> dict[int, object]:
    rows = ClusterConnection.objects.values_list("cluster", "pk", "cluster__approve_certificates")
    return {cluster: generation for cluster, *generation in rows}


def follow(cluster_id: int, stopping: threading.Event) -> None:
    if not (seen := ClusterConnection.objects.select_related("cluster").filter(cluster=cluster_id).first()):
        return
    try:
        # With an empty one, `Kube` would fall back on the cluster that the worker itself runs in.
        if not (kubeconfig := seen.cluster.kubeconfig):
            raise KubernetesError("It has no kubeconfig.")
        kube = Kube(kubeconfig)
    except (KubernetesError, IronyardError, ValueError) as error:
        observations.record(seen, ConnectionStatus.DOWN, str(error))
        return
    changed, closing, reconciler = threading.Event(), threading.Event(), ClusterReconciler(seen.pk, kube, stopping)
    try:
        for path in (NODES, REQUESTS) if seen.cluster.approve_certificates else (NODES,):
            follower = Follower(kube, path, lambda _: changed.set())
            threading.Thread(target=follower.run, args=[closing], daemon=True).start()
        while not stopping.is_set():
            changed.clear()
            began = time.monotonic()
            reconciler.reconcile()
            release_connection()
            due = time.monotonic() + POLL_SECONDS
            stopping.wait(min(REST_FACTOR * (time.monotonic() - began), POLL_SECONDS))
            while not (stopping.wait(TICK_SECONDS) or changed.is_set() or time.monotonic() >= due):
                pass
    finally:
        closing.set()
        kube.close()
