"""Decides what a drain does with each pod of a Node, by the rules of `kubectl drain --ignore-daemonsets`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from inventory.workload.nodes import Json

# A pod's `deletionTimestamp` is the end of its grace period. This allows for clocks that differ.
OVERDUE_AFTER = timedelta(seconds=60)
_MIRROR = "kubernetes.io/config.mirror"
_CORDON_TAINT = "node.kubernetes.io/unschedulable"


@dataclass
class SortedPods:
    to_evict: list[Json] = field(default_factory=list)
    terminating: list[Json] = field(default_factory=list)
    # Why each pod may not be evicted. While there is one, no pod is.
    refusals: list[str] = field(default_factory=list)


def sort_pods(pods: Iterable[Json], options: Json, node_ready: bool, now: datetime) -> SortedPods:
    """Sort the pods by what a drain has to do about them. Those that may stay on the Node are left out."""
    found = SortedPods()
    for pod in pods:
        if _belongs_to_the_node(pod):
            continue
        if deleted := pod["metadata"].get("deletionTimestamp"):
            # Only a kubelet confirms that a pod has stopped, so on a dead Node it stays for good.
            abandoned = not node_ready and now > datetime.fromisoformat(deleted) + OVERDUE_AFTER
            if not (abandoned or has_finished(pod)):
                found.terminating.append(pod)
        elif refusal := _refusal(pod, options):
            found.refusals.append(f"Pod {name_of(pod)} {refusal}")
        else:
            found.to_evict.append(pod)
    return found


def name_of(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def has_finished(pod: Json) -> bool:
    return (pod.get("status") or {}).get("phase") in ("Succeeded", "Failed")


def tolerates_cordon(pod: Json) -> bool:
    """Return whether the scheduler may put the pod on a cordoned Node."""
    return any(
        each.get("effect", "") in ("", "NoSchedule")
        and each.get("key", "") in ("", _CORDON_TAINT)
        and not each.get("value")
        for each in pod["spec"].get("tolerations") or []
    )


def _controller(pod: Json) -> Json:
    return next((each for each in pod["metadata"].get("ownerReferences") or [] if each.get("controller")), {})


def _belongs_to_the_node(pod: Json) -> bool:
    """Return whether it is a static pod's mirror or a DaemonSet's pod, either of which would come back at once."""
    controller = _controller(pod)
    of_daemon_set = (controller.get("apiVersion"), controller.get("kind")) == ("apps/v1", "DaemonSet")
    return _MIRROR in (pod["metadata"].get("annotations") or {}) or (of_daemon_set and not has_finished(pod))


def _refusal(pod: Json, options: Json) -> str:
    if has_finished(pod):
        return ""
    if not (_controller(pod) or options.get("force")):
        return "has no controller to start it again. Delete it, or use a rollout with drain.force."
    if any("emptyDir" in each for each in pod["spec"].get("volumes") or []) and not options.get("delete_emptydir_data"):
        return "would lose its emptyDir data. Evict it yourself, or use a rollout with drain.delete_emptydir_data."
    return ""
