"""Stands in for Cluster API's own manager and for the kubelets: it makes the objects that CAPM3 reads."""

from deploy.lab.kubernetes_definitions import apply_definitions
from tests.support.metal3.capm3 import CLUSTER_NAME, USER_DATA
from tests.support.waiting import wait_for

CORE, INFRASTRUCTURE = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
CORE_KINDS = ("Cluster", "Machine", "MachineSet", "MachineDeployment")
VERSION = "v1beta2"
CLUSTER = "prod"
LABELS = {CLUSTER_NAME: CLUSTER}


def definition(kind):
    """A CRD that keeps every field and checks none."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": VERSION, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{CORE}"},
        "spec": {
            "group": CORE,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


def true_condition(kind):
    condition = {"type": kind, "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    return {"deprecated": {"v1beta1": {"conditions": [condition]}}}


def group_of(kind):
    return CORE if kind in CORE_KINDS else INFRASTRUCTURE


class ClusterApi:
    """The management cluster's API server serves as the workload cluster's too."""

    def __init__(self, kube):
        self.kube = kube
        apply_definitions(kube, [definition(kind) for kind in CORE_KINDS])

    def path(self, kind, name=""):
        return f"/apis/{group_of(kind)}/{VERSION}/namespaces/{self.kube.namespace}/{kind.lower()}s/{name}".rstrip("/")

    def get(self, kind, name):
        return self.kube.get(self.path(kind, name))

    def create(self, kind, name, spec, owner=None, labels=None):
        metadata = {"name": name, "labels": LABELS | (labels or {})}
        if owner:
            reference = {key: owner[key] for key in ("apiVersion", "kind")}
            metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
        document = {"apiVersion": f"{group_of(kind)}/{VERSION}", "kind": kind, "metadata": metadata, "spec": spec}
        return self.kube.create(self.path(kind), document)

    def set_status(self, kind, name, status):
        self.kube.patch(f"{self.path(kind, name)}/status", {"status": status})

    def wait(self, kind, name, holds, what):
        __tracebackhide__ = True

        def poll():
            found = self.get(kind, name)
            try:
                return holds(found) and (found or True)
            except KeyError:
                return None

        try:
            return wait_for(poll, f"{kind} {name} {what}", 90, longest_pause=0.3)
        except AssertionError as error:
            error.add_note(str(self.get(kind, name)))
            raise

    def secret(self, name, value):
        document = {"metadata": {"name": name, "labels": LABELS}, "stringData": {"value": value}}
        self.kube.create(f"/api/v1/namespaces/{self.kube.namespace}/secrets", document)

    def add_cluster(self):
        """Its template takes the boot interface's MAC from each host's inspected hardware."""
        reference = {"apiGroup": INFRASTRUCTURE, "kind": "Metal3Cluster", "name": CLUSTER}
        cluster = self.create("Cluster", CLUSTER, {"infrastructureRef": reference})
        endpoint = {"host": "127.0.0.1", "port": self.kube.manifest.ports["api"]}
        self.create(
            "Metal3Cluster", CLUSTER, {"controlPlaneEndpoint": endpoint, "cloudProviderEnabled": False}, cluster
        )
        self.secret(f"{CLUSTER}-kubeconfig", self.kube.kubeconfig)
        link = {"type": "phy", "id": "eno1", "macAddress": {"fromHostInterface": "eno1"}}
        template = {
            "clusterName": CLUSTER,
            "metaData": {"objectNames": [{"key": key, "object": "machine"} for key in ("name", "local-hostname")]},
            "networkData": {"links": {"ethernets": [link]}, "networks": {"ipv4DHCP": [{"id": "lan", "link": "eno1"}]}},
        }
        self.create("Metal3DataTemplate", CLUSTER, template, cluster)
        ready = {"initialization": {"infrastructureProvisioned": True}} | true_condition("InfrastructureReady")
        self.set_status("Cluster", CLUSTER, ready)

    def pause(self, paused):
        self.kube.patch(self.path("Cluster", CLUSTER), {"spec": {"paused": paused}})

    def add_machine(self, name, image, failure_domain, cleaning, control_plane=False):
        labels = {"cluster.x-k8s.io/control-plane": ""} if control_plane else {}
        self.secret(f"{name}-user", USER_DATA)
        bootstrap = {"apiGroup": f"bootstrap.{CORE}", "kind": "KubeadmConfig", "name": name}
        spec = {
            "clusterName": CLUSTER,
            "failureDomain": failure_domain,
            "bootstrap": {"configRef": bootstrap, "dataSecretName": f"{name}-user"},
            "infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "Metal3Machine", "name": name},
        }
        machine = self.create("Machine", name, spec, labels=labels)
        self.set_status("Machine", name, true_condition("BootstrapReady"))
        wanted = {
            "image": {"url": image.url, "checksum": image.checksum, "checksumType": "sha256", "format": image.format},
            "automatedCleaningMode": cleaning,
            "dataTemplate": {"name": CLUSTER, "namespace": self.kube.namespace},
        }
        self.create("Metal3Machine", name, wanted, machine, labels)

    def join(self, name, meta_data):
        """Register a Node as a kubelet would from its config drive, and tie the Machine to it."""
        node = meta_data["local-hostname"]
        self.kube.create("/api/v1/nodes", {"metadata": {"name": node, "labels": {"metal3.io/uuid": meta_data["uuid"]}}})
        self.set_status("Machine", name, {"nodeRef": {"name": node}})

    def remediate(self, name):
        strategy = {"type": "Reboot", "retryLimit": 1, "timeout": "600s"}
        return self.create("Metal3Remediation", name, {"strategy": strategy}, self.get("Machine", name))
