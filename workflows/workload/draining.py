"""The calls that cordon a Node, evict its pods and uncordon it. They touch no row."""

import time
from collections.abc import Sequence
from urllib.parse import quote

from django.utils import timezone

from inventory.workload.nodes import CORDONED_BY, KubeNode, read_node
from inventory.workload.pods import has_finished, name_of, sort_pods
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.workload.reconcile import NODES

# Evictions that do not fit in this are left for the next pass.
EVICT_SECONDS = 10
MOST_PODS_NAMED = 3


def get_node(kube: Kube, name: str) -> KubeNode | None:
    item = kube.get(_path(name))
    return read_node(item) if item else None


def cordon(kube: Kube, node: KubeNode, rollout_id: str) -> None:
    """Cordon the Node and mark it in one write, which fails if the Node has changed since it was read."""
    metadata = {"resourceVersion": node.version, "annotations": {CORDONED_BY: rollout_id}}
    kube.patch(_path(node.name), {"metadata": metadata, "spec": {"unschedulable": True}})


def uncordon(kube: Kube, node: KubeNode) -> None:
    """Remove Ironyard's mark, and the cordon unless someone else has set it since."""
    metadata = {"resourceVersion": node.version, "annotations": {CORDONED_BY: None}}
    spec = {"unschedulable": None} if node.cordoned_by else {}
    kube.patch(_path(node.name), {"metadata": metadata, "spec": spec})


def _path(name: str) -> str:
    return f"{NODES}/{quote(name, safe='')}"


def pods_on(kube: Kube, node: KubeNode) -> list[Json]:
    return kube.list("/api/v1/pods", fieldSelector=f"spec.nodeName={node.name}")[0]


def evict_pods(kube: Kube, node: KubeNode, pods: Sequence[Json], options: Json) -> str:
    """Ask once for each eviction that is due. Return what keeps the Node from being drained, or ""."""
    found = sort_pods(pods, options, node.ready, timezone.now())
    if found.refusals:
        return _summary(found.refusals)
    until, refused, leaving = time.monotonic() + EVICT_SECONDS, [], found.terminating
    # Finished pods go last, since there may be thousands and they serve nobody.
    for pod in sorted(found.to_evict, key=has_finished):
        if time.monotonic() > until:
            refused.append(f"Pod {name_of(pod)} is still to be evicted.")
        elif refusal := _evict(kube, pod):
            refused.append(f"Pod {name_of(pod)} {refusal}")
        else:
            leaving.append(pod)
    return _summary(refused + [f"Pod {name_of(pod)} is terminating." for pod in leaving])


def _evict(kube: Kube, pod: Json) -> str:
    """Return why the pod was not evicted, in words that follow its name, or ""."""
    namespace, name, uid = (pod["metadata"][key] for key in ("namespace", "name", "uid"))
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": namespace, "name": name},
        # A StatefulSet gives the same name to the pod that it starts on another Node.
        "deleteOptions": {"preconditions": {"uid": uid}},
    }
    path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(name, safe='')}/eviction"
    try:
        kube.call("POST", path, eviction)
    except KubernetesError as error:
        if error.status is None:
            raise
        if budget := error.causes.get("DisruptionBudget"):
            return f"cannot be evicted yet. {budget.rstrip('.')}."
        # With these two it is gone or replaced, which the next listing confirms.
        if error.status not in (404, 409):
            return f"cannot be evicted. {explained(error)}"
    return ""


def explained(error: KubernetesError) -> str:
    lacks_right = error.status == 403 and "cannot" in str(error) and not error.causes
    advice = " The kubeconfig's user must be allowed to get and patch nodes, list pods and create pods/eviction."
    return f"{error}{advice if lacks_right else ''}"


def _summary(causes: Sequence[str]) -> str:
    more = len(causes) - MOST_PODS_NAMED
    return " ".join(causes[:MOST_PODS_NAMED]) + (f" Pods besides these: {more}." if more > 0 else "")
