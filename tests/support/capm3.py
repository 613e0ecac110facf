"""The writes that Cluster API Provider Metal3 and clusterctl make to BareMetalHosts, replayed."""

import json

from tests.support.waiting import wait_for

PAUSED = "baremetalhost.metal3.io/paused"
MACHINES = "infrastructure.cluster.x-k8s.io/v1beta1"


class Metal3:
    def __init__(self, kube):
        self.kube, self.namespace = kube, kube.namespace
        self.hosts = f"/apis/metal3.io/v1alpha1/namespaces/{kube.namespace}/baremetalhosts"
        self.secrets = f"/api/v1/namespaces/{kube.namespace}/secrets"

    def secret(self, name, **data):
        if self.kube.get(f"{self.secrets}/{name}"):
            return self.kube.patch(f"{self.secrets}/{name}", {"stringData": data})
        return self.kube.create(self.secrets, {"metadata": {"name": name}, "stringData": data})

    def create(self, name, spec, **metadata):
        document = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "spec": {"online": False} | spec}
        return self.kube.create(self.hosts, document | {"metadata": {"name": name} | metadata})

    def add(self, machine, spec=None, **metadata):
        self.secret(f"{machine.name}-bmc", username=machine.bmc_username, password=f"{machine.bmc_password}\n")
        bmc = {"address": machine.bmc_address, "credentialsName": f"{machine.name}-bmc"}
        return self.create(machine.name, {"bmc": bmc, "bootMACAddress": machine.boot_mac} | (spec or {}), **metadata)

    def get(self, name):
        return self.kube.get(f"{self.hosts}/{name}")

    def patch(self, name, spec=None, **metadata):
        return self.kube.patch(f"{self.hosts}/{name}", {"metadata": metadata, "spec": spec or {}})

    def annotate(self, name, key, value=""):
        return self.patch(name, annotations={key: value})

    def wait(self, name, holds, what="", timeout=90):
        """Until `holds(resource)`, which may trip over what is not there yet."""
        __tracebackhide__ = True

        def look():
            resource = self.get(name)
            try:
                return resource if holds(resource) else None
            except KeyError:
                return None

        try:
            return wait_for(look, f"{name} {what}", timeout)
        except AssertionError as error:
            error.add_note(json.dumps((self.get(name) or {}) | {"metadata": None}))
            raise

    def wait_for_state(self, name, state, **status):
        __tracebackhide__ = True
        wanted = {"errorMessage": ""} | status
        return self.wait(
            name,
            lambda it: it["status"]["provisioning"]["state"] == state and wanted.items() <= it["status"].items(),
            f"to be {state} with {wanted}",
        )

    def wait_for_error(self, name, words):
        __tracebackhide__ = True
        return self.wait(name, lambda it: words in it["status"]["errorMessage"], f"to report {words}")

    def claimable(self):
        listed = self.kube.get(self.hosts)["items"]
        free = [it for it in listed if "status" in it and not it["spec"].get("consumerRef")]
        return sorted(
            it["metadata"]["name"]
            for it in free
            if it["status"]["provisioning"]["state"] == "available" and not it["status"]["errorMessage"]
        )

    def claim(self, name, control_plane=False):
        labels = {"cluster.x-k8s.io/cluster-name": "prod"}
        machine = {"name": name, "labels": labels | ({"cluster.x-k8s.io/control-plane": ""} if control_plane else {})}
        path = f"/apis/{MACHINES}/namespaces/{self.namespace}/metal3machines"
        self.kube.create(path, {"apiVersion": MACHINES, "kind": "Metal3Machine", "metadata": machine})
        consumer = {"apiVersion": MACHINES, "kind": "Metal3Machine", "name": name, "namespace": self.namespace}
        self.patch(name, {"consumerRef": consumer}, labels=labels)
        self.kube.patch(f"{self.secrets}/{name}-bmc", {"metadata": {"labels": labels}})

    def provision(self, name, image, cleaning="metadata"):
        self.secret(f"{name}-user", value="#cloud-config\nruncmd: [marker-user-data]\n")
        self.secret(f"{name}-meta", metaData=f"name: node-{name}\nlocal-hostname: node-{name}\n")
        self.secret(f"{name}-network", networkData="links:\n- id: eno1\n  ethernet_mac_address: 52:54:00:11:22:33\n")
        parts = {"userData": "user", "metaData": "meta", "networkData": "network"}
        spec = {field: {"name": f"{name}-{part}", "namespace": self.namespace} for field, part in parts.items()}
        wanted = {"url": image.url, "checksum": image.checksum, "checksumType": "sha256", "format": image.format}
        self.patch(name, spec | {"image": wanted, "automatedCleaningMode": cleaning, "online": True})

    def release(self, name):
        self.patch(
            name, dict.fromkeys(("image", "customDeploy", "userData", "metaData", "networkData")) | {"online": False}
        )

    def unclaim(self, name):
        self.patch(name, {"consumerRef": None}, labels={"cluster.x-k8s.io/cluster-name": None})

    def move(self, name):
        """Away and back in: it is paused, deleted with its finalizers taken off, and made again with no status."""
        status = {key: value for key, value in self.get(name)["status"].items() if key != "hardware"}
        old = self.patch(
            name, annotations={PAUSED: "metal3.io/capm3", "baremetalhost.metal3.io/status": json.dumps(status)}
        )
        self.annotate(name, "clusterctl.cluster.x-k8s.io/delete-for-move")
        self.kube.delete(f"{self.hosts}/{name}")
        self.patch(name, finalizers=None)
        new = self.create(
            name, old["spec"], **{key: old["metadata"][key] for key in ("labels", "annotations", "finalizers")}
        )
        self.annotate(name, PAUSED, None)
        return new
