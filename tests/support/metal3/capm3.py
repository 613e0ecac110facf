"""The writes that Cluster API Provider Metal3 and clusterctl make to BareMetalHosts, replayed.

tests/conformance/provisioning.py holds CAPM3's against those of the real program.
"""

import json
import uuid

from tests.support.waiting import wait_for

PAUSED = "baremetalhost.metal3.io/paused"
STATUS = "baremetalhost.metal3.io/status"
UNHEALTHY = "capi.metal3.io/unhealthy"
REMEDIATION = f"reboot.metal3.io/metal3-remediation-{uuid.UUID(int=1)}"
CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
MACHINES = "infrastructure.cluster.x-k8s.io/v1beta2"
USER_DATA = "#cloud-config\nruncmd: [marker-user-data]\n"


def image_spec(image):
    return {"url": image.url, "checksum": image.checksum, "checksumType": "sha256", "format": image.format}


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

    def hardware_data(self, name):
        return self.kube.get(f"{self.hosts.replace('baremetalhosts', 'hardwaredata')}/{name}")

    def patch(self, name, spec=None, **metadata):
        return self.kube.patch(f"{self.hosts}/{name}", {"metadata": metadata, "spec": spec or {}})

    def annotate(self, name, key, value=""):
        return self.patch(name, annotations={key: value})

    def wait(self, name, holds, what="", timeout=90):
        """Until `holds(resource)`, which may trip over what is not there yet."""
        __tracebackhide__ = True

        def poll():
            resource = self.get(name)
            try:
                return resource if holds(resource) else None
            except KeyError:
                return None

        try:
            return wait_for(poll, f"{name} {what}", timeout)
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
        def is_free(resource):
            metadata, status = resource["metadata"], resource.get("status")
            held = {PAUSED, UNHEALTHY} & metadata.get("annotations", {}).keys() or "deletionTimestamp" in metadata
            offered = status and status["provisioning"]["state"] == "available" and not status["errorMessage"]
            return offered and not held and not resource["spec"].get("consumerRef")

        return sorted(each["metadata"]["name"] for each in self.kube.get(self.hosts)["items"] if is_free(each))

    def claim(self, name, control_plane=False):
        """The Metal3Machine has the name of the host."""
        labels = {CLUSTER_NAME: "prod"}
        machine = {"name": name, "labels": labels | ({"cluster.x-k8s.io/control-plane": ""} if control_plane else {})}
        path = f"/apis/{MACHINES}/namespaces/{self.namespace}/metal3machines"
        kind = {"apiVersion": MACHINES, "kind": "Metal3Machine"}
        # CAPM3's webhook refuses a Metal3Machine with no image. Nothing reads this one.
        spec = {"image": {"url": "http://127.0.0.1/unused.raw", "checksum": "0" * 64, "checksumType": "sha256"}}
        uid = self.kube.create(path, kind | {"metadata": machine, "spec": spec})["metadata"]["uid"]
        self.kube.patch(f"{self.secrets}/{name}-bmc", {"metadata": {"labels": labels}})
        consumer = kind | {"name": name, "namespace": self.namespace}
        owner = kind | {"name": name, "uid": uid, "controller": True}
        self.patch(name, {"consumerRef": consumer}, labels=labels, ownerReferences=[owner])

    def provision(self, name, image, cleaning="metadata"):
        spec = self.get(name)["spec"]
        self.secret(f"{name}-user", value=USER_DATA)
        meta_data = f"local-hostname: node-{name}\nname: node-{name}\nproviderid: {self.namespace}/{name}/{name}\n"
        self.secret(f"{name}-metadata", metaData=meta_data)
        link = f'- ethernet_mac_address: "{spec["bootMACAddress"]}"\n  id: eno1\n  mtu: 1500\n  type: phy\n'
        network = "- id: lan\n  link: eno1\n  routes: []\n  type: ipv4_dhcp\n"
        self.secret(f"{name}-networkdata", networkData=f"links:\n{link}networks:\n{network}services: []\n")
        parts = {"userData": "user", "metaData": "metadata", "networkData": "networkdata"}
        wanted = {field: {"name": f"{name}-{part}", "namespace": self.namespace} for field, part in parts.items()}
        if cleaning != spec.get("automatedCleaningMode"):
            wanted["automatedCleaningMode"] = cleaning
        self.patch(name, wanted | {"image": image_spec(image), "online": True})

    def remediate(self, name):
        """CAPM3 calls `end_remediation` once the status says that the host is off."""
        self.annotate(name, REMEDIATION, '{"mode":"hard","force":false}')

    def end_remediation(self, name):
        self.annotate(name, REMEDIATION, None)

    def pause(self, name):
        status = {key: value for key, value in self.get(name).get("status", {}).items() if key != "hardware"}
        return self.patch(name, annotations={PAUSED: "metal3.io/capm3", STATUS: json.dumps(status)})

    def unpause(self, name):
        """The status annotation stays, for the host's controller to remove."""
        self.annotate(name, PAUSED, None)

    def release(self, name):
        """CAPM3 calls `unclaim` once the host is available.

        The spec goes on naming the Secrets that a data template made, though they go with their Metal3Data.
        """
        for part in ("metadata", "networkdata"):
            self.kube.request("DELETE", f"{self.secrets}/{name}-{part}")
        self.kube.patch(f"{self.secrets}/{name}-bmc", {"metadata": {"labels": {CLUSTER_NAME: None}}})
        self.patch(name, {"image": None, "userData": None, "online": False})

    def unclaim(self, name):
        self.patch(name, {"consumerRef": None}, labels={CLUSTER_NAME: None}, ownerReferences=None)

    def move(self, name):
        """Away and back in: it is paused, deleted with its finalizers taken off, and made again with no status."""
        old = self.pause(name)
        self.annotate(name, "clusterctl.cluster.x-k8s.io/delete-for-move")
        self.kube.delete(f"{self.hosts}/{name}")
        self.patch(name, finalizers=None)
        new = self.create(
            name, old["spec"], **{key: old["metadata"][key] for key in ("labels", "annotations", "finalizers")}
        )
        self.unpause(name)
        return new
