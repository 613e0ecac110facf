"""A node's `instance_uuid` says who uses it: Nova, an allocation, a baremetal-operator, or Ironyard."""

import uuid

from inventory.models import Drift, Host
from inventory.policy.access import SYSTEM
from inventory.services.failover.standby_readiness import get_readiness
from tests.support.other_client import as_watched, change, remove, send
from tests.support.proxy import ironic_error
from tests.support.waiting import wait_for

TENANT = str(uuid.uuid4())


def test_rule_5_a_node_that_nova_or_an_allocation_holds_is_adopted_only_when_taken(fleet, proxy):
    fleet.pair()
    made = fleet.running(2, protected=False)
    change(fleet, made[0], instance_uuid=TENANT)
    allocation = send(fleet, "POST", "allocations", {"node": str(made[1].node_uuid)})["uuid"]
    watched = as_watched(fleet, made)
    proxy.calls.clear()

    for host, holder in zip(watched, (f"instance {TENANT}", f"allocation {allocation}"), strict=True):
        refused = fleet.run("adopt", host, ends="failed")
        assert refused.error_code == "owned_elsewhere" and holder in refused.error_detail
    assert proxy.writes() == []

    fleet.run("adopt", watched[0], take=True)
    fleet.edit(watched[0], bmc_password=fleet.machine(made[0]).bmc_password)
    fleet.run("migrate", watched[0], target="ams-2")
    fleet.run("power", watched[0], action="on")
    assert fleet.node(watched[0])["instance_uuid"] == TENANT


def test_rule_1_a_claim_that_appears_later_is_drift_and_nothing_is_sent_to_the_node(fleet, proxy):
    fleet.pair()
    host = fleet.host_in("available")
    change(fleet, host, instance_uuid=TENANT)
    proxy.calls.clear()

    asked = {"provision": {"image": fleet.image()}, "clean": {}, "inspect": {}, "power": {"action": "on"}}
    for kind, params in (asked | {"migrate": {"target": "ams-2", "dry_run": True}}).items():
        refused = fleet.run(kind, host, ends="failed", **params)
        assert refused.error_code == "drift" and TENANT in refused.error_detail, kind
    wait_for(Drift.objects.filter(kind="changed", detail__contains=TENANT).exists)
    assert [TENANT in problem for each in get_readiness(SYSTEM, "ams-1").blocked for problem in each.problems] == [True]

    fleet.run("forget", host)

    wait_for(Host.objects.filter(node_uuid=host.node_uuid, managed=False).exists, "its node to be watched")
    assert (proxy.writes(), fleet.node(host, "ams-1")["instance_uuid"]) == ([], TENANT)


def test_rule_2_a_client_that_claims_the_node_a_moment_earlier_keeps_it(fleet, proxy):
    host = fleet.host_in("available")

    def claim_it_first(call):
        if call.method == "PATCH" and "/instance_info/image_source" in str(call.body):
            change(fleet, host, instance_uuid=TENANT)

    proxy.meddle = claim_it_first
    refused = fleet.run("provision", host, image=fleet.image(), ends="failed")

    node = fleet.node(host)
    assert (refused.error_code, node["instance_uuid"], node["instance_info"]) == ("drift", TENANT, {})
    assert "active" not in proxy.verbs()


def test_a_node_is_claimed_for_as_long_as_it_holds_a_deployment(fleet, proxy):
    fleet.pair()
    host = fleet.host_in("available")
    claims = []

    def refuse_the_deployment(call):
        if call.verb == "active":
            claims.append(fleet.node(host)["instance_uuid"])
            return ironic_error(400, "not today")

    proxy.meddle = refuse_the_deployment
    fleet.run("provision", host, image=fleet.image(), ends="failed")
    assert (claims, fleet.node(host)["instance_uuid"]) == ([str(host.pk)], None)

    proxy.meddle = lambda call: None
    fleet.run("provision", host, image=fleet.image())
    fleet.run("drill", host.ironic)
    fleet.run("migrate", host, target="ams-2")
    assert fleet.node(host)["instance_uuid"] == str(host.pk)
    wait_for(lambda: not fleet.nodes("ams-1"), "the old node to go")

    fleet.run("forget", host, keep_node=True)
    assert [(node["provision_state"], node["instance_uuid"]) for node in fleet.nodes("ams-2")] == [("active", None)]


def test_a_claim_that_an_operation_could_not_release_is_released_later(fleet):
    host = fleet.host_in("available")

    change(fleet, host, instance_uuid=str(host.pk))

    wait_for(lambda: fleet.node(host)["instance_uuid"] is None)
    assert not Drift.objects.exists()


def test_a_running_host_that_an_earlier_release_adopted_with_a_claim_says_how_to_keep_it(fleet):
    (host,) = fleet.running(1)
    change(fleet, host, instance_uuid=TENANT)
    assert '"take": true' in wait_for(Drift.objects.first).detail
    assert fleet.run("adopt", host, ends="failed").error_code == "owned_elsewhere"

    fleet.run("adopt", host, take=True)

    fleet.run("power", host, action="on")
    wait_for(lambda: not Drift.objects.exists())
    remove(fleet, host, "instance_uuid")
    fleet.run("power", host, action="on")


def test_rule_5_a_forgotten_hosts_node_stays_if_nova_claims_it_before_it_can_be_deleted(fleet, proxy):
    host = fleet.host_in("available")
    proxy.meddle = lambda call: ironic_error(503, "not now")
    fleet.wait_for_status("ams-1", "degraded")
    fleet.run("forget", host)
    change(fleet, host, instance_uuid=TENANT)

    proxy.meddle = lambda call: None

    wait_for(Host.objects.filter(node_uuid=host.node_uuid, managed=False).exists, "the node to be watched")
    assert [(node["instance_uuid"], node["maintenance"]) for node in fleet.nodes("ams-1")] == [(TENANT, False)]
