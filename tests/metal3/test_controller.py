"""The controller on a real API server, with hosts that are rows alone."""

from datetime import timedelta

import pytest
from django.utils import timezone

from inventory.metal3.domains import domain_report
from inventory.models import Event, Host, Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from tests.support.builders.agent_reports import discover, mac, report
from tests.support.builders.records import Records
from tests.support.metal3.capm3 import PAUSED
from tests.support.metal3.controllers import IMAGE, own, register, wait_for_status
from tests.support.metal3.firmware import path
from tests.support.waiting import wait_for
from workflows.metal3.reconciler import Reconciler

DOMAIN = "infrastructure.cluster.x-k8s.io/failure-domain"


@pytest.fixture
def records(transactional_db):
    return Records()


@pytest.mark.timings(controller_resync=0.1)
def test_at_rest_it_writes_nothing_even_when_it_reconciles_again(records, metal3, kube, monkeypatch):
    reconciles, reconcile = [], Reconciler.reconcile
    monkeypatch.setattr(
        Reconciler, "reconcile", lambda self, *key: (reconcile(self, *key), reconciles.append(id(self)))[0]
    )
    ironic = records.ironic("ams-1")
    own(
        records,
        metal3,
        "free",
        ironic,
        spec={"raid": {"softwareRAIDVolumes": []}, "taints": [{"key": "a", "effect": "b"}], "hardwareProfile": "acme"},
        failure_domain="r1",
    )
    own(records, metal3, "busy", ironic, "provisioned", {"image": IMAGE})
    metal3.create("no-secret", {"bmc": {"address": "redfish://127.0.0.1/x", "credentialsName": "missing"}})
    metal3.create("no-bmc", {}, annotations={"baremetalhost.metal3.io/status": '{"hardware": {"nics": "unfit"}}'})
    register(kube)
    metal3.wait_for_state("busy", "provisioned")
    metal3.wait_for_state("no-bmc", "unmanaged", operationalStatus="discovered")
    metal3.wait_for_error("no-secret", "no Secret named missing")
    free = metal3.wait(name="free", holds=lambda it: it["metadata"]["labels"][DOMAIN] == "r1")

    def resync():
        enough = len(reconciles) + 16
        wait_for(lambda: len(reconciles) > enough)
        return kube.mark(), Event.objects.count()

    wait_for(
        lambda: all((kube.get(path(kube, "hostfirmwaresettings", n)) or {}).get("status") for n in ("free", "busy"))
    )
    mark, events = resync()
    assert (resync()[1], kube.writes(mark), Operation.objects.count(), len(set(reconciles))) == (events, [], 0, 1)
    (honoured,) = [each for each in free["status"]["conditions"] if each["type"] == "SpecHonoured"]
    assert (
        honoured["status"] == "False"
        and "spec.taints" in honoured["message"]
        and "hardwareProfile" in honoured["message"]
    )
    assert "NotActedOn" in [each["reason"] for each in kube.get(f"/api/v1/namespaces/{kube.namespace}/events")["items"]]


def test_with_an_ironic_down_only_its_free_hosts_drop_out_and_its_deployed_ones_stay_provisioned(records, metal3, kube):
    ams, fra = records.ironic("ams-1"), records.ironic("fra-1", "fra")
    own(records, metal3, "ams-free", ams)
    own(records, metal3, "ams-busy", ams, "provisioned", {"image": IMAGE})
    own(records, metal3, "fra-free", fra)
    register(kube)
    wait_for(lambda: metal3.claimable() == ["ams-free", "fra-free"])

    Ironic.objects.filter(pk=ams.pk).update(status="down", failing_since=timezone.now())
    wait_for(lambda: metal3.claimable() == ["fra-free"])
    busy = metal3.wait("ams-busy", lambda it: it["status"]["conditions"][0]["reason"] == "IronicUnreachable")
    assert (busy["status"]["provisioning"]["state"], busy["status"]["errorMessage"]) == ("provisioned", "")

    Ironic.objects.filter(pk=ams.pk).update(status="up", failing_since=None)
    wait_for(lambda: metal3.claimable() == ["ams-free", "fra-free"])


def test_rule_1_a_resource_that_goes_while_the_api_server_is_away_deprovisions_nothing(records, metal3, kube):
    host = own(records, metal3, "busy", records.ironic("ams-1"), "provisioned", {"image": IMAGE})
    register(kube)
    metal3.wait_for_state("busy", "provisioned")
    metal3.annotate("busy", PAUSED)
    wait_for(lambda: not host_records.get_host(SYSTEM, host.pk).resource.in_charge)

    kube.stop()
    # A call that the stop cuts short may be reported first, with another cause.
    wait_for(lambda: "cannot be reached" in wait_for_status("down").status_detail, "it to be unreachable")
    kube.start()
    metal3.patch("busy", finalizers=None)
    kube.delete(f"{metal3.hosts}/busy")

    wait_for(lambda: Host.objects.filter(resource=None).exists(), "the link to go")
    assert (Host.objects.get().state, Operation.objects.count()) == ("provisioned", 0)


def test_it_keeps_still_while_a_baremetal_operator_runs(records, metal3, kube):
    def lease(renewed):
        return {"holderIdentity": "bmo", "leaseDurationSeconds": 600, "renewTime": f"{renewed:%Y-%m-%dT%H:%M:%S.%f}Z"}

    leases = f"/apis/coordination.k8s.io/v1/namespaces/{kube.namespace}/leases"
    kube.create(leases, {"metadata": {"name": "baremetal-operator"}, "spec": lease(timezone.now())})
    own(records, metal3, "free", records.ironic("ams-1"))
    register(kube)

    assert "two controllers would fight" in wait_for_status("held").status_detail and kube.writes() == []
    kube.patch(f"{leases}/baremetal-operator", {"spec": lease(timezone.now() - timedelta(hours=1))})
    metal3.wait_for_state("free", "available")


def test_credentials_with_no_rights_are_reported(records, metal3, kube):
    register(kube, kubeconfig=kube.kubeconfig_for("alice"))

    assert "forbidden" in wait_for_status("down").status_detail


def test_the_domains_label_follows_either_side_and_a_lopsided_control_plane_is_reported(records, metal3, kube):
    ironic, names = records.ironic("ams-1"), ["a", "b", "c", "d"]
    made = [own(records, metal3, name, ironic, failure_domain="r1") for name in names]
    cluster = register(kube)
    wait_for(lambda: metal3.claimable() == names)

    host_records.edit_host(SYSTEM, made[2].pk, {"failure_domain": "r2"})
    metal3.wait("c", lambda it: it["metadata"]["labels"][DOMAIN] == "r2")
    metal3.wait("d", lambda it: it["metadata"]["labels"][DOMAIN] == "r1")
    metal3.patch("d", labels={DOMAIN: "r3"})
    for name in "abc":
        metal3.claim(name, control_plane=True)

    wait_for(
        lambda: [each["control_plane"] for each in domain_report(cluster)["clusters"]] == [{"ams/r1": 2, "ams/r2": 1}]
    )
    wait_for(lambda: Host.objects.filter(name="d", failure_domain__name="r3").exists())
    found = domain_report(cluster)
    assert [(each["name"], each["hosts"], each["free"]) for each in found["failure_domains"]] == [
        ("r1", 2, 0),
        ("r2", 1, 0),
        ("r3", 1, 1),
    ]
    assert found["clusters"][0]["risks"] == [
        "Losing ams/r1 loses the quorum: it holds 2 of the 3 control-plane machines."
    ]


def test_a_discovered_host_is_published_once_and_enrolled_when_its_resource_gets_a_bmc(records, metal3, kube):
    ironic = records.ironic("ams-1")
    kept, unwanted = (discover(ironic, report(mac(n), serial=f"SN{n}", bmc=f"192.0.2.{n}")) for n in (1, 2))
    register(kube, discovered_namespace=kube.namespace)
    for host in (kept, unwanted):
        wait_for(lambda: metal3.get(host.name))  # noqa: B023
        published = metal3.wait_for_state(host.name, "unmanaged")
    assert published["status"]["hardware"]["systemVendor"]["serialNumber"] == "SN2"

    kube.delete(f"{metal3.hosts}/{unwanted.name}")
    metal3.secret("bmc", username="u", password="p")
    metal3.patch(kept.name, {"bmc": {"address": "redfish://127.0.0.1/kept", "credentialsName": "bmc"}})

    assert wait_for(lambda: Operation.objects.filter(kind="enroll").first()).host == kept
    wait_for(lambda: not metal3.get(unwanted.name), "the unwanted one to go")
    assert list(Host.objects.all()) == [kept]
