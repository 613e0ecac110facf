"""Adds the management cluster to Ironyard, with no more rights than docs/metal3.md asks for."""

from inventory.metal3 import management_clusters
from inventory.policy.access import SYSTEM
from tests.support.kubernetes import RBAC

IN_THE_NAMESPACE = [
    ("metal3.io", "baremetalhosts", "get list watch patch create"),
    ("metal3.io", "baremetalhosts/status", "update"),
    ("metal3.io", "hardwaredata", "get create update patch delete"),
    ("metal3.io", "hostfirmwaresettings", "get list watch create patch"),
    ("metal3.io", "hostfirmwaresettings/status", "update"),
    ("metal3.io", "hostfirmwarecomponents", "get list watch create patch"),
    ("metal3.io", "hostfirmwarecomponents/status", "update"),
    ("metal3.io", "hostupdatepolicies", "get list watch patch"),
    ("metal3.io", "firmwareschemas", "get create"),
    ("", "secrets", "get list watch patch create"),
    ("", "events", "create"),
    ("infrastructure.cluster.x-k8s.io", "metal3machines", "get"),
]
EVERYWHERE = [("coordination.k8s.io", "leases", "list")]


def add_management_cluster(kube, in_the_namespace=IN_THE_NAMESPACE):
    for kind, scope, rights in [
        ("Role", f"{RBAC}/namespaces/{kube.namespace}", in_the_namespace),
        ("ClusterRole", RBAC, EVERYWHERE),
    ]:
        named = {"metadata": {"name": "ironyard"}}
        rules = [{"apiGroups": [group], "resources": [what], "verbs": verbs.split()} for group, what, verbs in rights]
        kube.create(f"{scope}/{kind.lower()}s", named | {"rules": rules})
        binding = {"roleRef": {"kind": kind, "name": "ironyard"}, "subjects": [{"kind": "User", "name": "ironyard"}]}
        kube.create(f"{scope}/{kind.lower()}bindings", named | binding)
    asked = {"name": "mgmt", "kubeconfig": kube.kubeconfig_for("ironyard"), "namespaces": [kube.namespace]}
    management_clusters.create_management_cluster(SYSTEM, asked | {"default_site": "ams"})


def refused_writes(kube):
    """Those of Ironyard's that the API server or a webhook turned down, other than for coming second."""
    return [write for write in kube.writes() if write.code >= 400 and write.code not in (404, 409)]
