"""What a baremetal-operator leaves in Kubernetes and in a real Ironic, and what it needs of them when it comes back."""

from tests.support.metal3.capm3 import image_spec
from tests.support.raw_ironic import Node

THEN = "2020-01-01T00:00:00Z"
ROOT_DISK = "/dev/sda"


class ReplayedOperator:
    def __init__(self, metal3, ironic):
        self._metal3, self._kube, self._ironic = metal3, metal3.kube, ironic
        self._nodes = {}

    def leave(self, machine, state, image=None):
        """Bring the machine's new resource to `available`, `provisioned` or `externally provisioned`."""
        inspected = state != "externally provisioned"
        spec = {"automatedCleaningMode": "metadata"} | ({"architecture": "x86_64"} if inspected else {})
        resource = self._metal3.patch(machine.name, spec, finalizers=["baremetalhost.metal3.io"])
        owner = {key: resource[key] for key in ("apiVersion", "kind")}
        owner |= {key: resource["metadata"][key] for key in ("name", "uid")}
        held = {"labels": {"environment.metal3.io": "baremetal"}, "finalizers": ["baremetalhost.metal3.io/secret"]}
        path = f"{self._metal3.secrets}/{machine.name}-bmc"
        secret = self._kube.patch(path, {"metadata": held | {"ownerReferences": [owner]}})["metadata"]
        status = _status(state, self._node(machine, state, image, owner["uid"]).uuid, image, secret)
        if inspected:
            status["hardware"] = _hardware(machine)
            metadata = {"name": machine.name, "finalizers": ["baremetalhost.metal3.io/hardwareData"]}
            metadata["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
            document = {"apiVersion": owner["apiVersion"], "kind": "HardwareData", "metadata": metadata}
            path = self._metal3.hosts.replace("baremetalhosts", "hardwaredata")
            self._kube.create(path, document | {"spec": {"hardware": status["hardware"]}})
        self._kube.patch(f"{self._metal3.hosts}/{machine.name}/status", {"status": status})

    def _node(self, machine, state, image, uid):
        """A free host's node stays manageable, and only one that the operator provisioned has an `instance_uuid`."""
        fields = {
            "name": f"{self._kube.namespace}~{machine.name}",
            "inspect_interface": "agent",
            "automated_clean": True,
            "properties": {"capabilities": "boot_mode:uefi", "cpu_arch": "x86_64"},
        }
        if image:
            written = {"image_source": image.url, "image_disk_format": image.format, "image_os_hash_algo": "sha256"}
            written |= {"image_os_hash_value": image.checksum, "root_device": {"name": f"s== {ROOT_DISK}"}}
            fields |= {"instance_uuid": uid, "instance_info": written}
        node = self._nodes[machine] = Node(self._ironic, machine, **fields)
        unused = [{"op": "remove", "path": f"/driver_info/deploy_{part}"} for part in ("kernel", "ramdisk")]
        node.call("PATCH", node.path, unused)
        node.move("manage", "manageable")
        if state != "available":
            node.move("adopt", "active")
        return node

    def reconcile(self, machines, times):
        """Fail on whatever would make the operator enroll, adopt, prepare, provision or deprovision a host."""
        for machine in machines:
            resource, node = self._metal3.get(machine.name), self._nodes[machine].read()
            spec, status = resource["spec"], resource["status"]
            provisioning = status["provisioning"]
            assert "baremetalhost.metal3.io" in resource["metadata"]["finalizers"]
            assert (provisioning["ID"], status["poweredOn"], status["errorMessage"]) == (
                node["uuid"],
                spec["online"],
                "",
            )
            assert provisioning["image"]["url"] == spec.get("image", {"url": ""})["url"]
            assert status["goodCredentials"] and not node["protected"] and not node["maintenance"]
            assert (node["provision_state"] == "active") == (provisioning["state"] != "available")
            # It sets the resource's UID before it deploys, which Ironic refuses while there is another.
            assert node["instance_uuid"] in (None, resource["metadata"]["uid"])

    def start(self):
        """There is no process to start or stop, and there are no webhooks."""

    stop = add_webhooks = delete_webhooks = start


def _hardware(machine):
    disk = {"name": "/dev/disk/by-path/pci-0000:00:17.0-ata-1", "alternateNames": [ROOT_DISK]}
    nic = {"name": "eno1", "mac": machine.boot_mac, "model": "0x8086 0x159b"}
    return {"hostname": "as-inspected-then", "cpu": {"flags": ["vmx"]}, "nics": [nic], "storage": [disk]}


def _status(state, node, image, secret):
    running = state != "available"
    holds = {"Ready": running, "Provisioned": running, "AvailableForProvisioning": not running}
    holds |= {"Healthy": True, "Manageable": True, "Progressing": False}
    common = {"message": "", "observedGeneration": 1, "lastTransitionTime": THEN}
    named = {key: secret[key] for key in ("name", "namespace")}
    credentials = {"credentials": named, "credentialsVersion": secret["resourceVersion"]}
    done = {"available": ["inspect"], "provisioned": ["inspect", "provision"]}.get(state, [])
    provisioning = {"state": state, "ID": node, "bootMode": "UEFI", "rootDeviceHints": {"deviceName": ROOT_DISK}}
    return {
        "operationalStatus": "OK",
        "errorMessage": "",
        "errorCount": 0,
        "poweredOn": running,
        "lastUpdated": THEN,
        "hardwareProfile": "unknown",
        "goodCredentials": credentials,
        "triedCredentials": credentials,
        "provisioning": provisioning | {"image": image_spec(image) if image else {"url": ""}},
        "operationHistory": {step: {"start": THEN, "end": THEN} for step in ("register", *done)},
        "conditions": [{"type": kind, "status": str(value), "reason": kind} | common for kind, value in holds.items()],
    }
