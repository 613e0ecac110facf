"""A cluster on a real API server, whose kubelets the test plays."""

import re
import threading
from datetime import timedelta
from pathlib import Path

import yaml
from django.utils import timezone

from inventory import events
from inventory.models import Cluster, ClusterConnection
from inventory.policy.access import SYSTEM
from inventory.services.clusters import cluster_records
from tests.support.builders.clustered import cluster, free_hosts
from tests.support.builders.kubelets import GROUPS, serving_spec, signed_request
from tests.support.builders.records import Records
from tests.support.kubernetes import RBAC
from tests.support.waiting import wait_for
from workflows.kubernetes.client import Kube
from workflows.workload.approval import REQUESTS
from workflows.workload.reconcile import NODES, ClusterReconciler


class Workload:
    """A cluster whose kubeconfig has exactly the rights that the docs ask for."""

    def __init__(self, kube, records=None):
        self.kube, self.records, self._client = kube, records or Records(), None
        docs = (Path(__file__).parents[2] / "docs/clusters.md").read_text()
        self.role = yaml.safe_load(re.search(r"```yaml\n(.*?kind: ClusterRole\n.*?)```", docs, re.S)[1])
        self._grant(self.role, "User", "ironyard")
        asking = {
            "apiGroups": ["certificates.k8s.io"],
            "resources": ["certificatesigningrequests"],
            "verbs": ["create"],
        }
        self._grant({"metadata": {"name": "asking"}, "rules": [asking]}, "Group", "system:authenticated")
        self.wait_for_right("list", True)
        free_hosts(self.records, each=3)

    def _grant(self, role, kind, name):
        self.kube.create(f"{RBAC}/clusterroles", role)
        reference = {"kind": "ClusterRole", "name": role["metadata"]["name"]}
        binding = {"metadata": role["metadata"], "roleRef": reference, "subjects": [{"kind": kind, "name": name}]}
        self.kube.create(f"{RBAC}/clusterrolebindings", binding)

    def wait_for_right(self, verb, allowed):
        review = {"spec": {"user": "ironyard", "resourceAttributes": {"verb": verb, "resource": "nodes"}}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for(lambda: self.kube.create(path, review)["status"]["allowed"] == allowed)

    def only_allow(self, *verbs):
        rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": list(verbs)}]
        self.kube.patch(f"{RBAC}/clusterroles/{self.role['metadata']['name']}", {"rules": rules})
        self.wait_for_right("patch", False)
        self.wait_for_right("list", "list" in verbs)

    def cluster(self, **fields):
        return cluster(**{"kubeconfig": self.kube.kubeconfig_for("ironyard")} | fields)

    def reconcile(self):
        """The cluster as the API shows it after one reconcile."""
        if not self._client:
            self._client = Kube(Cluster.objects.get().kubeconfig)
            self._reconciler = ClusterReconciler(ClusterConnection.objects.get().pk, self._client, threading.Event())
        self._reconciler.reconcile()
        return shown()

    def report(self, name, ready="True", *, ahead=timedelta(seconds=1), **status):
        """Kubernetes keeps whole seconds, so a report from this very second would look older than it is."""
        heartbeat = f"{timezone.now() + ahead:%Y-%m-%dT%H:%M:%SZ}"
        condition = {"type": "Ready", "status": ready, "message": "The kubelet says so", "lastHeartbeatTime": heartbeat}
        if not self.kube.get(f"{NODES}/{name}"):
            self.kube.create(NODES, {"metadata": {"name": name}})
        self.kube.patch(f"{NODES}/{name}/status", {"status": status | {"conditions": [condition]}})

    def join(self, *hosts, **options):
        for host in hosts:
            self.report(host.name, **options)
        return self.reconcile()

    def request_certificate(self, name, node, *claims, user=None):
        asking = self.kube.as_user(user or f"system:node:{node}", GROUPS)
        body = {"metadata": {"name": name}, "spec": serving_spec(signed_request(node, *claims))}
        wait_for(lambda: asking.request("POST", REQUESTS, body).ok)
        asking.close()

    def verdicts(self):
        items = self.kube.get(REQUESTS)["items"]
        return {each["metadata"]["name"]: [c["type"] for c in each["status"].get("conditions", [])] for each in items}

    def close(self):
        if self._client:
            self._client.close()


def shown():
    return events.serialize(cluster_records.get_cluster(SYSTEM, "k"))
