"""The chart, on a real API server. That has no kubelet, so no pod starts."""

import json
import os
import sys
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest
from django.db import connection
from django.utils import timezone

from deploy.embedded.child import Child
from deploy.embedded.ports import free_port
from deploy.lab.loopback import direct_session
from deploy.listener import Listener
from inventory.base.encryption import seal
from inventory.models import Host
from tests.support.builders.agent_reports import discover, mac, report
from tests.support.helm import LEAST, with_dialout
from tests.support.installation import IRONYARD, run_ironyard, user_environment
from tests.support.metal3 import firmware
from tests.support.metal3.controllers import own, register, wait_for_status
from tests.support.waiting import wait_for
from workflows.kubernetes.client import Kube, KubernetesError
from workflows.metal3.reporting import HARDWARE_FINALIZER

SECURE_TEMPORAL = LEAST["temporal"] | {
    "apiKeySecret": {"name": "temporal"},
    "tls": {"enabled": True, "serverName": "t.example.com", "caSecret": {"name": "ca"}, "clientSecretName": "client"},
}
AMS = {"name": "ams", "port": 11001, "publicKey": "ssh-ed25519 AAAAams root@ams"}
FRA = {"name": "fra", "port": 11002, "publicKey": "ssh-ed25519 AAAAfra\n"}


def everything(*namespaces):
    return with_dialout(AMS, FRA) | {
        "temporal": SECURE_TEMPORAL,
        "ingress": {"enabled": True, "className": "nginx", "tlsSecretName": "metal"},
        "controller": {"enabled": True, "namespaces": namespaces, "discoveredNamespace": namespaces[0]},
        "imagePullSecrets": [{"name": "pull"}],
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "extraEnv": [{"name": "IRONYARD_LOG_LEVEL", "value": "debug"}],
        "extraVolumes": [{"name": "database-ca", "secret": {"secretName": "database-ca"}}],
        "extraVolumeMounts": [{"name": "database-ca", "mountPath": "/etc/database"}],
    }


def collection_of(document):
    root = "/api/v1" if document["apiVersion"] == "v1" else f"/apis/{document['apiVersion']}"
    scope = f"/namespaces/{document['metadata']['namespace']}" if "namespace" in document["metadata"] else ""
    kind = document["kind"].lower()
    return f"{root}{scope}/" + {"ingress": "ingresses", "networkpolicy": "networkpolicies"}.get(kind, f"{kind}s")


def pods_of(objects):
    specs = [each["spec"]["template"]["spec"] for each in objects if each["kind"] in ("Deployment", "Job")]
    return {spec["containers"][0]["name"]: spec for spec in specs}


@pytest.mark.parametrize("values", [LEAST, everything("metal3")], ids=["least", "everything"])
def test_lint_finds_nothing(helm, values):
    done = helm("lint", "--strict", "--kube-version", "1.34.0", values=values)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (LEAST | {"trustedProxies": []}, "Set trustedProxies"),
        (LEAST | {"temporal": {}}, "Set temporal.address"),
        (LEAST | {"controller": {"enabled": True}}, "Set controller.namespaces"),
        (with_dialout(), "Set dialout.sites"),
        (with_dialout(AMS, FRA | {"port": 11001}), "fra has the same port as ams"),
        (with_dialout(AMS, FRA | {"publicKey": "ssh-ed25519 AAAAams"}), "fra has the same publicKey as ams"),
        (with_dialout(AMS | {"port": 2222}), "Give ams a port"),
        (with_dialout(AMS | {"publicKey": "ssh-ed25519 AAAAams\nssh-ed25519 AAAAfra"}), "Give ams one publicKey"),
    ],
)
def test_values_that_cannot_work_are_refused(helm, values, words):
    assert words in helm("template", "ironyard", "--kube-version", "1.34.0", values=values).stderr


def test_by_default_no_pod_has_any_right_and_the_migration_needs_nothing_of_the_release(render):
    objects = render(LEAST)
    assert {each["kind"] for each in objects} == {
        "Deployment",
        "Job",
        "PodDisruptionBudget",
        "Service",
        "ServiceAccount",
    }
    pods = pods_of(objects)
    for pod in pods.values():
        assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        assert (pod["automountServiceAccountToken"], pod["enableServiceLinks"]) == (False, False)
    assert "serviceAccountName" not in pods["migrate"]


def test_an_upgrade_stops_the_old_workers_before_it_starts_new_ones(render):
    deployments = {each["metadata"]["name"]: each["spec"] for each in render(LEAST) if each["kind"] == "Deployment"}
    assert deployments["ironyard-worker"]["strategy"] == {"type": "Recreate"}


def test_only_the_workers_may_reach_the_sites_proxies(render):
    objects = render(with_dialout(AMS, FRA))
    named = {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in objects}
    pods = {
        name: spec["template"]["metadata"]["labels"] for (_, name), spec in named.items() if "template" in (spec or {})
    }

    def chosen(selector):
        return [name for name, labels in pods.items() if selector["matchLabels"].items() <= labels.items()]

    policy = named["NetworkPolicy", "ironyard-dialout"]
    assert chosen(policy["podSelector"]) == ["ironyard-dialout"]
    assert (policy["policyTypes"], "egress" in policy) == (["Ingress", "Egress"], False)
    anyone, inside = policy["ingress"]
    assert anyone == {"ports": [{"port": 2222}]}
    [peer] = inside["from"]
    assert (list(peer), chosen(peer["podSelector"])) == (["podSelector"], ["ironyard-worker"])
    assert inside["ports"] == [{"port": 11001}, {"port": 11002}]

    outer, inner = named["Service", "ironyard-dialout"], named["Service", "ironyard-proxies"]
    assert (outer["type"], [port["targetPort"] for port in outer["ports"]]) == ("LoadBalancer", [2222])
    assert (inner["type"], [port["port"] for port in inner["ports"]]) == ("ClusterIP", [11001, 11002])


def test_removing_a_site_restarts_sshd_and_so_ends_its_link(render):
    def pod(*sites):
        deployments = [each for each in render(with_dialout(*sites)) if each["kind"] == "Deployment"]
        return next(each["spec"]["template"] for each in deployments if each["metadata"]["name"] == "ironyard-dialout")

    assert pod(AMS, FRA) != pod(AMS)


def test_the_api_server_accepts_every_object_and_the_pods_are_restricted(helm, render, kube):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    kube.patch(f"/api/v1/namespaces/{kube.namespace}", {"metadata": {"labels": labels}})
    values, dry_run = everything(kube.new_namespace(), kube.new_namespace()), "?dryRun=All&fieldValidation=Strict"
    arguments = ("install", "ironyard", "--namespace", kube.namespace, "--dry-run=server")
    done = helm(*arguments, values=values, kubeconfig=kube.kubeconfig)
    assert done.returncode == 0, done.stderr

    # Helm's dry run does not put the objects, least of all a hook, through the server's admission.
    for document in (objects := render(values, kube.namespace)):
        kube.create(collection_of(document) + dry_run, document)
    for name, spec in pods_of(objects).items():
        kube.create(f"/api/v1/namespaces/{kube.namespace}/pods{dry_run}", {"metadata": {"name": name}, "spec": spec})


def test_with_the_charts_variables_an_empty_database_is_migrated_and_the_pods_address_is_served(
    render, transactional_db, tmp_path
):
    pods, port, server = pods_of(render(LEAST | {"listen": "127.0.0.1"})), free_port(), connection.settings_dict
    url = psycopg.conninfo.make_conninfo(host=server["HOST"], user=server["USER"], dbname="from_the_chart")
    with connection.cursor() as cursor:
        cursor.execute("CREATE DATABASE from_the_chart")
    secrets = {"database-url": url, "encryption-keys": os.environ["IRONYARD_ENCRYPTION_KEYS"]}

    def as_the_kubelet_would(name):
        [container], variables = pods[name]["containers"], {"IRONYARD_DATA_DIR": str(tmp_path / "unused")}
        for each in container["env"]:
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            value = secrets[secret["key"]] if secret else each.get("value", "")
            variables[each["name"]] = value.replace("$(POD_IP)", "10.1.2.3")
        return container["args"], variables | {"IRONYARD_PORT": str(port)}

    arguments, variables = as_the_kubelet_would("web")
    is_ready = Listener("127.0.0.1", port).is_ready
    web = Child("web", [sys.executable, *IRONYARD, *arguments], env=user_environment(**variables), probe=is_ready)
    web.start()
    try:
        arguments, variables = as_the_kubelet_would("migrate")
        done = run_ironyard(*arguments, **variables)
        assert done.returncode == 0, done.stderr
        web.wait_until_ready()
        with direct_session() as session:
            session.headers["Host"] = "10.1.2.3:8000"
            paths = ("healthz", "readyz", "api/v1/hosts/")
            replies = [session.get(f"http://127.0.0.1:{port}/{path}", allow_redirects=False) for path in paths]
        assert [reply.status_code for reply in replies] == [200, 200, 401]
    finally:
        web.stop()
    assert not (tmp_path / "unused").exists()


def right_for(method, address):
    """The resource and the verb, as RBAC names them."""
    parts = urlsplit(address).path.strip("/").split("/")
    parts = parts[parts.index("namespaces") + 2 :] if "namespaces" in parts else parts[-1:]
    reading = "watch" if "watch" in parse_qs(urlsplit(address).query) else "get" if parts[1:] else "list"
    verb = {"GET": reading, "POST": "create", "PUT": "update"}.get(method, method.lower())
    return "/".join([parts[0], *parts[2:]]), verb


def test_the_controller_is_refused_nothing_and_uses_every_right(render, records, metal3, kube, monkeypatch):
    home = kube.new_namespace()
    objects = render(everything(kube.namespace), home)
    for document in objects:
        if document["kind"] == "ServiceAccount" or "Role" in document["kind"]:
            kube.create(collection_of(document), document)
    rules = [rule for document in objects for rule in document.get("rules", [])]
    granted = {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}
    account = pods_of(objects)["worker"]["serviceAccountName"]
    token = kube.create(f"/api/v1/namespaces/{home}/serviceaccounts/{account}/token", {"spec": {}})["status"]["token"]
    kubeconfig = kube.kubeconfig.replace(kube.manifest.tokens["admin"], token)

    elsewhere = Kube(kubeconfig)
    for path in (f"/api/v1/namespaces/{home}/secrets", "/apis/coordination.k8s.io/v1/leases"):
        with pytest.raises(KubernetesError, match="403"):
            elsewhere.list(path)
    elsewhere.close()

    # The controller passes over some refusals, so its results alone would not show them.
    used, refused, send = set(), set(), Kube._send

    def recording(self, method, address, *rest):
        response = send(self, method, address, *rest)
        (refused if response.status == 403 else used).add(right_for(method, address))
        return response

    monkeypatch.setattr(Kube, "_send", recording)
    ironic = records.ironic("ams-1")
    firmware.read(own(records, metal3, "free", ironic))
    own(records, metal3, "preset", ironic)
    for plural, spec in zip(firmware.KINDS, [{"settings": {}}, {"updates": []}, {}], strict=True):
        firmware.create(kube, plural, "preset", spec)
    found = discover(ironic, report(mac(7), serial="SN7", bmc="192.0.2.7"))
    register(kube, kubeconfig=kubeconfig, discovered_namespace=kube.namespace)
    metal3.wait_for_state("free", "available")
    metal3.claim("free", control_plane=True)
    # A rotated password that its Secret cannot take needs a new Secret.
    kube.patch(f"{metal3.secrets}/free-bmc", {"immutable": True})
    Host.objects.filter(name="free").update(bmc_password_sealed=seal("Rotated-1"), secret_outdated=True)
    metal3.annotate("free", "looked-at")

    hardware = f"/apis/metal3.io/v1alpha1/namespaces/{kube.namespace}/hardwaredata/{found.name}"
    wait_for(lambda: kube.get(hardware), "the discovered host's hardware")
    found.refresh_from_db()
    Host.objects.filter(pk=found.pk).update(hardware=found.hardware | {"serial": "SN8"})
    metal3.annotate(found.name, "looked-at")
    wait_for(lambda: "SN8" in json.dumps(kube.get(hardware)), "the changed hardware")
    kube.patch(hardware, {"metadata": {"finalizers": [HARDWARE_FINALIZER]}})
    kube.delete(f"{metal3.hosts}/{found.name}")
    wait_for(lambda: refused or used >= granted, "every right to be used", 20)

    lease = {"holderIdentity": "bmo", "renewTime": f"{timezone.now():%Y-%m-%dT%H:%M:%S.%f}Z"}
    leases = f"/apis/coordination.k8s.io/v1/namespaces/{kube.new_namespace()}/leases"
    kube.create(leases, {"metadata": {"name": "baremetal-operator"}, "spec": lease})
    wait_for_status("held")
    assert (refused, used) == (set(), granted)
