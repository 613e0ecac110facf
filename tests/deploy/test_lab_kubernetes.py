"""The lab's Kubernetes, and the fixture that other tests rely on."""

import json

import pytest
import yaml
from kubernetes import client, config

from deploy.lab.errors import LabError
from tests.support.kubernetes import RBAC, restore


def hosts(kube):
    return f"/apis/metal3.io/v1alpha1/namespaces/{kube.namespace}/baremetalhosts"


def make_host(kube, **metadata):
    body = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "spec": {"online": True}}
    return kube.create(hosts(kube), body | {"metadata": {"name": "one", **metadata}})


def connect(kubeconfig, user_agent="ironyard/test"):
    api = config.new_client_from_config_dict(yaml.safe_load(kubeconfig))
    api.user_agent = user_agent
    return client.CoreV1Api(api)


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


def test_a_restart_keeps_the_objects_and_expires_the_watches(kube):
    host = make_host(kube)
    paths = [hosts(kube), "/api/v1/secrets", "/api/v1/nodes"]
    versions = [kube.get(path)["metadata"]["resourceVersion"] for path in paths]
    kube.expire_watches()
    assert kube.get(f"{hosts(kube)}/one") == host
    for path, version in zip(paths, versions, strict=True):
        event = json.loads(kube.request("GET", f"{path}?watch=1&timeoutSeconds=2&resourceVersion={version}").text)
        assert (event["type"], event["object"]["code"]) == ("ERROR", 410)
