"""The lab's Kubernetes, and the fixture that other tests rely on."""

import json
import subprocess
import sys

import pytest
import yaml
from kubernetes import client, config

from deploy.embedded.paths import DataDir
from deploy.embedded.processes import recorded_processes
from deploy.lab.client import Lab
from deploy.lab.demo import Progress
from deploy.lab.demo_fleet import demo_hosts
from deploy.lab.demo_kubernetes import COLLECTIONS, IMAGE, NAMESPACE, create_resources, demo_resources
from deploy.lab.errors import LabError
from deploy.lab.kubernetes import open_kubernetes
from deploy.lab.kubernetes_definitions import chosen_definitions
from deploy.lab.manifest import Manifest
from deploy.lab.plan import LabPlan, demo_plan, kubernetes_machines
from tests.support.kubernetes import RBAC, restore
from tests.support.waiting import wait_for

PARENT_OF_ETCD = """
import pathlib, sys
from deploy.embedded.paths import DataDir
from deploy.embedded.processes import record_process
from deploy.lab.kubernetes import open_kubernetes
with open_kubernetes(pathlib.Path(sys.argv[1])) as kubernetes:
    kubernetes.etcd.start()
    record_process(DataDir(kubernetes.manifest.directory), kubernetes.etcd)
    print(flush=True)
    input()
"""


def hosts(kube):
    return f"/apis/metal3.io/v1alpha1/namespaces/{kube.namespace}/baremetalhosts"


def make_host(kube, **metadata):
    body = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "spec": {"online": True}}
    return kube.create(hosts(kube), body | {"metadata": {"name": "one", **metadata}})


def connect(kubeconfig, user_agent="ironyard/test"):
    api = config.new_client_from_config_dict(yaml.safe_load(kubeconfig))
    api.user_agent = user_agent
    return client.CoreV1Api(api)


def test_a_server_ends_with_its_parent_and_the_next_run_has_the_same_kubeconfig(subprocesses, tmp_path):
    with open_kubernetes(tmp_path) as first:
        kubeconfig = first.manifest.kubeconfig()
    command = [sys.executable, "-c", PARENT_OF_ETCD, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        etcd = recorded_processes(DataDir(tmp_path))["etcd"]
        assert etcd.is_alive()
        parent.kill()
    wait_for(lambda: not etcd.is_alive(), "etcd to end", timeout=10)
    with open_kubernetes(tmp_path) as later:
        assert later.manifest.kubeconfig() == kubeconfig


def test_a_folder_without_metal3s_crds_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("METAL3_CRDS", str(tmp_path))
    with pytest.raises(LabError, match="has no CRD for baremetalhosts"):
        chosen_definitions()


def test_a_host_has_a_status_subresource(kube):
    make_host(kube)
    status = {"operationalStatus": "OK", "errorMessage": "", "errorCount": 0, "poweredOn": True}
    status["provisioning"] = {"state": "available", "ID": ""}
    assert "status" not in kube.patch(f"{hosts(kube)}/one", {"status": status})
    assert kube.patch(f"{hosts(kube)}/one/status", {"status": status})["status"]["poweredOn"]
    kube.delete(f"{hosts(kube)}/one")
    assert kube.get(f"{hosts(kube)}/one") is None
    with pytest.raises(LabError, match="404"):
        kube.delete(f"{hosts(kube)}/one")


def test_only_ironyards_writes_are_counted(kube):
    ours, theirs = connect(kube.kubeconfig), connect(kube.kubeconfig, "capm3")
    ours.create_namespaced_secret(kube.namespace, {"metadata": {"name": "early"}})
    mark = kube.mark()
    ours.list_namespaced_secret(kube.namespace)
    theirs.create_namespaced_secret(kube.namespace, {"metadata": {"name": "theirs"}})
    make_host(kube)
    assert kube.writes(mark) == []
    ours.delete_namespaced_secret("theirs", kube.namespace)
    assert [(w.verb, w.resource, w.name, w.code) for w in kube.writes(mark)] == [("delete", "secrets", "theirs", 200)]
    assert len(kube.writes()) == 2


def test_other_users_have_no_rights_of_their_own(kube):
    with pytest.raises(client.ApiException) as refusal:
        connect(kube.kubeconfig_for("alice")).list_node()
    assert refusal.value.status == 403
    kubelet = kube.as_user("system:node:one", ["system:nodes", "other"])
    user = kubelet.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})["status"]["userInfo"]
    assert user == {"username": "system:node:one", "groups": ["system:nodes", "other", "system:authenticated"]}


def test_what_a_test_leaves_is_removed(kube, kubernetes):
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
    make_host(kube, finalizers=["baremetalhost.metal3.io"])
    for path in ("/api/v1/nodes", lease, f"{RBAC}/clusterroles"):
        kube.create(path, {"metadata": {"name": "one"}})
    restore(kubernetes)
    for path in (hosts(kube), "/api/v1/nodes", lease, f"{RBAC}/clusterroles"):
        assert kube.get(f"{path}/one") is None
    assert kube.get(f"{RBAC}/clusterroles/cluster-admin")


def test_the_demo_makes_its_hosts_once_and_its_fleet_leaves_their_machines_alone(kube, tmp_path):
    Manifest.prepare(tmp_path, LabPlan([], demo_plan(kubernetes=True).machines))
    lab = Lab(tmp_path)
    machines = [lab.machines[plan.name] for plan in kubernetes_machines()]
    assert not {host.name for host in demo_hosts(lab)} & {machine.name for machine in machines}
    kube.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    resources, path = demo_resources(machines, lab.images[IMAGE]), COLLECTIONS["BareMetalHost"]
    create_resources(kube, Progress(tmp_path / "demo.json"), resources)
    kube.delete(f"{path}/ams-k8s-2")
    create_resources(kube, Progress(tmp_path / "demo.json"), resources)
    claimed = {host["metadata"]["name"]: "consumerRef" in host["spec"] for host in kube.get(path)["items"]}
    assert claimed == {"ams-k8s-1": True, "fra-k8s-1": False, "fra-k8s-2": True}


def test_a_restart_keeps_the_objects_and_expires_the_watches(kube):
    host = make_host(kube)
    paths = [hosts(kube), "/api/v1/secrets", "/api/v1/nodes"]
    versions = [kube.get(path)["metadata"]["resourceVersion"] for path in paths]
    kube.expire_watches()
    assert kube.get(f"{hosts(kube)}/one") == host
    for path, version in zip(paths, versions, strict=True):
        event = json.loads(kube.request("GET", f"{path}?watch=1&timeoutSeconds=2&resourceVersion={version}").text)
        assert (event["type"], event["object"]["code"]) == ("ERROR", 410)
