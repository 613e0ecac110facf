"""Pods and disruption budgets on a real API server. The test plays the kubelet and the budgets' controller."""

from workflows.workload.reconcile import NODES


def owner(kind, version="apps/v1"):
    return {"ownerReferences": [{"apiVersion": version, "kind": kind, "name": "o", "uid": "1", "controller": True}]}


class Pods:
    def __init__(self, kube):
        self.kube = kube
        self.path = f"/api/v1/namespaces/{kube.namespace}/pods"
        self._budgets = f"/apis/policy/v1/namespaces/{kube.namespace}/poddisruptionbudgets"

    def run(self, name, node, *, phase="Running", metadata=None, **spec):
        """Without a grace period, an evicted pod is gone with no kubelet's help."""
        metadata = {"name": name, "labels": {"app": name}} | (owner("ReplicaSet") if metadata is None else metadata)
        usual = {"nodeName": node, "containers": [{"name": "c", "image": "c"}], "terminationGracePeriodSeconds": 0}
        self.kube.create(self.path, {"metadata": metadata, "spec": usual | spec})
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": "True"}]}
        self.kube.patch(f"{self.path}/{name}/status", {"status": status})

    def stop(self, name):
        self.kube.delete(f"{self.path}/{name}?gracePeriodSeconds=0")

    def names(self):
        return sorted(pod["metadata"]["name"] for pod in self.kube.get(self.path)["items"])

    def budget(self, name, app):
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}
        self.kube.create(self._budgets, {"metadata": {"name": name}, "spec": spec})
        self.allow(name, 0)

    def allow(self, name, disruptions):
        counts = {"disruptionsAllowed": disruptions, "desiredHealthy": 1, "currentHealthy": 1 + disruptions}
        self.kube.patch(f"{self._budgets}/{name}/status", {"status": counts | {"observedGeneration": 1}})

    def cordoned(self):
        nodes = self.kube.get(NODES)["items"]
        return [node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")]

    def close(self):
        """The next test's Nodes have the same names."""
        self.kube.delete(f"{self.path}?gracePeriodSeconds=0")
