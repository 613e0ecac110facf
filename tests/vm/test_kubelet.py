"""A real kubelet in vm-2 joins the lab's API server, as the one machine of a cluster."""

import base64
import json
import re
import secrets
from pathlib import Path

import pytest
import yaml
from cryptography import x509

from deploy.lab.kubernetes import open_kubernetes
from deploy.lab.plan import VM_SITE
from tests.support.kubernetes import RBAC
from tests.vm import guests
from tests.vm.guests import eventually, shell
from tests.vm.kubelet import kubelet_user_data, serving_programs

pytestmark = pytest.mark.long

ADDRESS = guests.SEGMENT[2]
NODE_TOKEN = secrets.token_hex(16)
CLUSTERS_MANUAL = Path(__file__).parents[2] / "docs/clusters.md"


@pytest.fixture(scope="module")
def member(lab):
    return lab.machines["vm-2"]


@pytest.fixture(scope="module")
def kube(kubernetes_manifest, member):
    """Ironyard has just the role that the manual gives it. The kubelet has a token of its own."""
    with kubernetes_manifest.token_file.open("a") as tokens:
        tokens.write(f"{NODE_TOKEN},system:node:{member.name},{member.name},system:nodes\n")
    role = yaml.safe_load(re.search(r"```yaml\n(.*?kind: ClusterRole\n.*?)```", CLUSTERS_MANUAL.read_text(), re.S)[1])
    with open_kubernetes(kubernetes_manifest.directory, for_tests=True) as server:
        server.start()
        server.client.create(f"{RBAC}/clusterroles", role)
        for granted, kind, name in [
            (role["metadata"]["name"], "User", "ironyard"),
            ("system:node", "Group", "system:nodes"),
        ]:
            binding = {"roleRef": {"kind": "ClusterRole", "name": granted}, "subjects": [{"kind": kind, "name": name}]}
            server.client.create(f"{RBAC}/clusterrolebindings", {"metadata": {"generateName": "test-"}, **binding})
        yield server.client


@pytest.fixture(scope="module")
def joined(api, kube, member, download_port):
    """The cluster's operation ends only once its Node is Ready."""
    host = api.add_host(member)
    api.call("PATCH", f"hosts/{host['id']}/", {"labels": {"role": "kubelet"}})
    api.run("enroll", [host])
    api.run("inspect", [host], method="redfish")
    api.run("clean", [host])
    api.create(
        "clusters",
        name="real",
        sites=[VM_SITE],
        image="debian-vm-raw",
        control_plane=1,
        workers=0,
        control_plane_needs={"labels": {"role": "kubelet"}},
        control_plane_user_data=kubelet_user_data(kube.manifest, NODE_TOKEN, download_port, ADDRESS),
        control_plane_network_data=json.dumps(guests.network_data(member, ADDRESS)),
        kubeconfig=kube.manifest.kubeconfig("ironyard"),
        approve_certificates=True,
    )
    with serving_programs(download_port):
        api.finish(api.call("POST", "operations/", {"kind": "provision_cluster", "cluster": "real"}, 202))
    return host


def test_the_node_is_linked_by_its_system_uuid_and_labelled(api, kube, member, joined):
    (machine,) = api.get("clusters/real/")["machines"]
    assert (machine["node"]["name"], machine["node"]["ready"]) == (member.name, True)
    assert machine["node"]["matched_by"] == "system_uuid"
    node_path = f"/api/v1/nodes/{member.name}"
    assert kube.get(node_path)["status"]["nodeInfo"]["bootID"] == guests.booted(member)
    region = eventually(
        lambda: kube.get(node_path)["metadata"]["labels"].get("topology.kubernetes.io/region"), "a label"
    )
    assert region == VM_SITE


def test_the_kubelets_serving_certificate_is_approved(kube, member, joined):
    def approved():
        requests = kube.get("/apis/certificates.k8s.io/v1/certificatesigningrequests")["items"]
        return next((each for each in requests if each["status"].get("conditions")), None)

    request = eventually(approved, "the approval")

    assert [condition["type"] for condition in request["status"]["conditions"]] == ["Approved"]
    assert (request["spec"]["username"], request["spec"]["signerName"]) == (
        f"system:node:{member.name}",
        "kubernetes.io/kubelet-serving",
    )
    signed = x509.load_pem_x509_csr(base64.b64decode(request["spec"]["request"]))
    names = signed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert {str(name.value) for name in names} == {shell(member, "hostname"), str(ADDRESS)}


def test_guests_reach_each_other(member, joined, machine, provisioned):
    shell(member, f"ping -c 1 -w 60 {guests.SEGMENT[1]}")
    assert machine.macs[1] in shell(member, f"ip neighbour show {guests.SEGMENT[1]}")


def test_stopping_the_cluster_has_the_guest_shut_itself_down(api, lab, member, joined):
    api.finish(api.call("POST", "operations/", {"kind": "stop_cluster", "cluster": "real"}, 202))

    assert member.power() == "off"
    assert "reboot: Power down" in member.console_log.read_text(errors="replace")[-1000:]
