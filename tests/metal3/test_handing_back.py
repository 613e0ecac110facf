"""What Ironyard leaves on a resource and on a node when it gives them up."""

from django.utils import timezone

from inventory.metal3 import management_clusters
from inventory.models import Ironic
from inventory.policy.access import SYSTEM
from tests.support.metal3.controllers import own, register
from tests.support.waiting import wait_for


def ours_on(resource):
    kinds = [each["type"] for each in resource["status"]["conditions"]]
    return {*kinds, *resource["metadata"].get("annotations", {})} & {"SpecHonoured", "ironyard/current-ironic"}


def test_a_resource_that_is_given_up_loses_what_only_ironyard_keeps_current(records, metal3, kube):
    own(records, metal3, "free", records.ironic("ams-1"), spec={"raid": {"softwareRAIDVolumes": []}})
    register(kube)
    before = metal3.wait("free", lambda it: len(ours_on(it)) == 2 and it["status"]["goodCredentials"])

    management_clusters.delete_management_cluster(SYSTEM, "mgmt")

    after = metal3.wait("free", lambda it: not ours_on(it))
    assert after["status"] == before["status"] | {"conditions": before["status"]["conditions"][:-1]}
    assert after["metadata"]["finalizers"] == ["baremetalhost.metal3.io"]


def test_a_node_that_is_kept_loses_ironyards_marks_and_no_one_elses(fleet):
    ours, theirs = fleet.running(2)
    ironic = fleet.lab.ironics["ams-1"]
    patch = [{"op": "add", "path": path, "value": "theirs"} for path in ("/protected_reason", "/extra/note")]
    wait_for(lambda: ironic.request("PATCH", f"nodes/{theirs.node_uuid}", patch).ok)

    for host in (ours, theirs):
        fleet.run("forget", host, keep_node=True)

    nodes = [fleet.node(host, "ams-1") for host in (ours, theirs)]
    assert [(node["extra"], node["protected"], node["provision_state"]) for node in nodes] == [
        ({}, False, "active"),
        ({"note": "theirs"}, True, "active"),
    ]
    assert [port["extra"] for port in ironic.request("GET", "ports/detail").json()["ports"]] == [{}, {}]
    assert fleet.log() == []


def test_rule_7_keeping_a_node_whose_ironic_is_down_says_what_is_left_on_it(fleet):
    (host,) = fleet.running(1)
    fleet.lab.ironics["ams-1"].freeze()
    Ironic.objects.update(status="down", failing_since=timezone.now())

    operation = fleet.run("forget", host, keep_node=True)

    assert f"node unset {host.node_uuid} --extra ironyard" in operation.steps.get().detail
