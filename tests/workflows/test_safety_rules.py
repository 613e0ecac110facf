"""The safety rules of docs/architecture.md, on a real Ironic."""

import json

import pytest
from django.core import serializers
from django.db import connection

from inventory.base.errors import Conflict
from inventory.models import Drift, Event, Host, Operation, Step
from inventory.policy import steps
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from inventory.services.ironics import ironic_records
from tests.support.proxy import HTML, ironic_error
from tests.support.waiting import wait_for

SECRET_USER_DATA = "#cloud-config\npassword: marker-user-data\n"

IMPATIENT = pytest.mark.timings(unanswered_call=0.5, call_in_flight=0.5, max_attempts=2)


def foreign_node(fleet, name="theirs", ironic="ams-1", **fields):
    reply = fleet.lab.ironics[ironic].request("POST", "nodes", {"name": name, "driver": "fake-hardware", **fields})
    assert reply.ok, reply.text
    return reply.json()


def test_rule_1_a_node_deployed_behind_our_back_is_not_erased(fleet):
    host = fleet.host_in("enrolled")
    ironic, path = fleet.lab.ironics["ams-1"], f"nodes/{host.node_uuid}"
    fleet.machine(host).install()
    ironic.request("PUT", f"{path}/states/provision", {"target": "adopt"})
    wait_for(lambda: fleet.node(host)["provision_state"] == "active")
    mark = fleet.lab.mark()

    assert fleet.run("clean", host, ends="failed").error_code == "drift"

    assert (fleet.lab.log(since=mark), fleet.fresh(host).state) == ([], "enrolled")
    assert wait_for(Drift.objects.first).kind == "changed"


def test_rule_1_protection_set_after_the_request_still_stops_the_erasure(fleet, proxy):
    host = fleet.host_in("enrolled")

    def protect_at_the_last_moment(call):
        if "/ports" in call.path and "node=" in call.path:
            host_records.edit_host(SYSTEM, host.pk, {"protected": True})
            connection.close()

    proxy.meddle = protect_at_the_last_moment

    assert fleet.run("clean", host, ends="failed").error_code == "protected"
    assert (fleet.log(), fleet.fresh(host).state) == ([], "enrolled")


def test_rule_1_protection_set_in_ironic_itself_is_not_lifted(fleet):
    host = fleet.host_in("provisioned")
    patch = [
        {"op": "add", "path": "/protected", "value": True},
        {"op": "add", "path": "/protected_reason", "value": "etcd"},
    ]
    fleet.lab.ironics["ams-1"].request("PATCH", f"nodes/{host.node_uuid}", patch)
    mark = fleet.lab.mark()

    assert "etcd" in fleet.run("deprovision", host, ends="failed").error_detail

    assert (fleet.lab.log(since=mark), fleet.fresh(host).state) == ([], "provisioned")


def test_rule_1_cancelling_a_deployment_aborts_and_does_not_clean(fleet, proxy):
    host = fleet.host_in("available")
    machine, mark = fleet.machine(host), fleet.lab.mark()
    machine.hold("boot")
    operation = fleet.request("provision", host, image=fleet.image())
    machine.wait_until_held()

    fleet.cancel(operation)

    fleet.finish(operation, "cancelled")
    assert proxy.verbs()[-2:] == ["active", "abort"]
    assert fleet.lab.log(kind="disk_erase", since=mark) == []
    assert fleet.fresh(host).state == "failed"
    machine.release()
    fleet.run("deprovision", host)
    assert fleet.node(host)["provision_state"] == "available"


def test_rule_1_a_cancelled_inspection_returns_an_available_host_without_cleaning(fleet):
    host = fleet.host_in("available")
    machine, mark = fleet.machine(host), fleet.lab.mark()
    machine.hold("boot")
    operation = fleet.request("inspect", host, method="agent")
    machine.wait_until_held()

    fleet.cancel(operation)

    fleet.finish(operation, "cancelled")
    assert (fleet.fresh(host).state, fleet.node(host)["provision_state"]) == ("available", "available")
    assert fleet.lab.log(kind="disk_erase", since=mark) == []


def test_rule_1_a_rebuild_that_cannot_start_leaves_the_running_host_and_its_node_as_they_were(fleet, proxy):
    (host,) = fleet.running(1, protected=False)
    before = fleet.node(host)
    dead = fleet.image("ubuntu-24.04", url=fleet.lab.images["ubuntu-24.04"].url + ".gone")

    assert fleet.run("rebuild", host, image=dead, ends="failed").error_code == "image_missing"
    proxy.meddle = lambda call: ironic_error(400, "no") if call.verb == "rebuild" else None
    fleet.run("rebuild", host, image=fleet.image(), boot_mode="legacy", ends="failed")

    after = fleet.node(host)
    assert (after["instance_info"], after["properties"]) == (before["instance_info"], before["properties"])
    assert (fleet.log(), fleet.fresh(host).state) == ([], "provisioned")


@IMPATIENT
def test_rule_1_a_cancellation_outlasts_an_outage_and_still_aborts(fleet, proxy):
    host = fleet.host_in("enrolled")
    fleet.machine(host).hold("boot")
    operation = fleet.request("clean", host)
    fleet.machine(host).wait_until_held()
    proxy.meddle = lambda call: (502, HTML)

    fleet.cancel(operation)

    wait_for(operation.steps.filter(name="abort", state="running", error__contains="502").exists)
    proxy.meddle = lambda call: None
    fleet.finish(operation, "cancelled")
    assert (fleet.node(host)["provision_state"], fleet.log(kind="disk_erase")) == ("clean failed", [])


def test_rule_1_a_node_pointed_at_another_bmc_behind_our_back_is_not_erased(fleet):
    host, victim = fleet.host_in("enrolled"), fleet.machines.take()
    fleet.machine(host).bmc.configure(also_manages=[victim.name])
    patch = [{"op": "add", "path": "/driver_info/redfish_system_id", "value": victim.system_path}]
    fleet.lab.ironics["ams-1"].request("PATCH", f"nodes/{host.node_uuid}", patch)

    assert victim.uuid in fleet.run("clean", host, ends="failed").error_detail

    assert (wait_for(Drift.objects.first).kind, fleet.log()) == ("changed", [])


def test_rule_2_a_second_record_of_a_machine_cannot_erase_it(fleet):
    fleet.pair()
    (victim,) = fleet.running(1)
    machine = fleet.machine(victim)
    alias = fleet.host(bmc_address=machine.bmc_url(tls=True), bmc_verify_tls=False, boot_mac=None)
    with pytest.raises(Conflict, match=victim.name):
        fleet.request("enroll", alias, ironic="ams-2")
    # Under another name of its BMC, only an inspection can tell.
    fleet.edit(alias, bmc_address=alias.bmc_address.replace("127.0.0.1", "localhost"))
    fleet.run("enroll", alias, ironic="ams-2")

    assert victim.name in fleet.run("inspect", alias, method="redfish", ends="failed").error_detail

    with pytest.raises(Conflict, match=victim.name):
        fleet.request("clean", alias)
    assert fleet.log() == []


def test_rule_2_a_forgotten_machine_is_not_enrolled_elsewhere_while_its_old_node_lives(fleet, proxy):
    fleet.pair()
    (host,) = fleet.running(1)
    proxy.meddle = lambda call: (502, HTML)
    fleet.run("forget", host)
    again = fleet.host(bmc_address=host.bmc_address, boot_mac=None)

    enrolling = fleet.request("enroll", again, ironic="ams-2")

    wait_for(Operation.objects.filter(pk=enrolling.pk, state="queued", note__contains="still has a node").exists)
    proxy.meddle = lambda call: None
    fleet.finish(enrolling)
    assert [node for node in fleet.nodes("ams-1") if not node["maintenance"]] == []


def test_rule_2_a_node_stamped_by_another_owner_is_left_alone(fleet, proxy):
    host = fleet.host_in("enrolled")
    stamp = [{"op": "add", "path": "/extra/ironyard", "value": {"host": str(host.pk), "epoch": 7}}]
    fleet.lab.ironics["ams-1"].request("PATCH", f"nodes/{host.node_uuid}", stamp)
    proxy.calls.clear()

    assert fleet.run("power", host, action="on", ends="failed").error_code == "foreign_node"
    fleet.run("forget", host)

    assert wait_for(Host.objects.first).managed is False
    assert proxy.writes() == []


@pytest.mark.timings(unanswered_call=0.5, call_in_flight=0.5)
def test_rule_3_a_lost_reply_is_never_answered_by_sending_again(fleet, proxy):
    fleet.image()
    host = fleet.host()
    spoiled = set()

    def lose_each_reply_once(call):
        key = (call.method, call.path, json.dumps(call.body))
        if call.method != "GET" and key not in spoiled:
            spoiled.add(key)
            return "lose_reply"

    proxy.meddle = lose_each_reply_once

    fleet.run("enroll", host)
    fleet.run("inspect", host, method="redfish")
    fleet.run("clean", host)
    fleet.run("provision", host, image="debian-12")
    fleet.run("rebuild", host, image="debian-12")
    boots = len(fleet.log(kind="boot"))
    fleet.run("power", host, action="reboot")

    assert proxy.verbs() == ["manage", "inspect", "provide", "active", "rebuild", "rebooting"]
    assert [len(fleet.log(kind=kind)) for kind in ("disk_erase", "image_write", "boot")] == [1, 2, boots + 1]
    assert len(fleet.nodes()) == 1


@IMPATIENT
def test_rule_3_a_call_that_may_yet_arrive_fails_as_outcome_unknown(fleet, proxy):
    host = fleet.host_in("enrolled")
    proxy.calls.clear()
    proxy.meddle = lambda call: "swallow" if call.verb else None

    reboot = fleet.run("power", host, action="reboot", ends="failed")
    assert (reboot.error_code, fleet.fresh(host).state) == ("outcome_unknown", "enrolled")
    clean = fleet.run("clean", host, ends="failed")
    assert (clean.error_code, fleet.fresh(host).state) == ("outcome_unknown", "failed")

    assert proxy.verbs() == ["rebooting", "provide"]


@pytest.mark.parametrize(
    ("words", "code", "state", "sent"),
    [
        ("database is locked", "ironic_unavailable", "enrolled", 2),
        ("Timed out waiting for a reply", "outcome_unknown", "failed", 1),
    ],
)
@IMPATIENT
def test_rule_3_a_server_error_is_retried_only_if_the_call_cannot_still_arrive(fleet, proxy, words, code, state, sent):
    host = fleet.host_in("enrolled")
    proxy.meddle = lambda call: ironic_error(500, words) if call.verb else None

    failed = fleet.run("clean", host, ends="failed")

    assert (failed.error_code, fleet.fresh(host).state, proxy.verbs().count("provide")) == (code, state, sent)
    assert words in failed.error_detail


def test_rule_3_a_call_that_ironic_turned_away_is_sent_again(fleet, proxy):
    host = fleet.host_in("enrolled")
    proxy.spoil(ironic_error(503, "No free conductor workers available"), lambda call: call.verb == "rebooting")

    fleet.run("power", host, action="reboot")

    assert len(fleet.log(kind="boot")) == 1


def test_rule_3_a_request_made_while_temporal_is_down_runs_when_it_returns(fleet, temporal):
    host = fleet.host_in("enrolled")
    temporal.kill()

    operation = fleet.request("power", host, action="on")

    wait_for(Operation.objects.filter(pk=operation.pk, state="queued", note__contains="Temporal").exists)
    temporal.start()
    fleet.finish(operation)
    assert fleet.machine(host).power() == "on"


def test_rule_3_a_deployment_outlives_its_worker(fleet):
    host = fleet.host_in("available")
    fleet.machine(host).hold("write_image")
    operation = fleet.request("provision", host, image=fleet.image())
    fleet.machine(host).wait_until_held()

    fleet.worker.stop()
    fleet.machine(host).release()
    wait_for(lambda: fleet.node(host)["provision_state"] == "active")
    fleet.worker.start()

    fleet.finish(operation)
    assert len(fleet.log(kind="image_write")) == 1


def test_rule_4_a_frozen_ironic_holds_up_no_other_site(fleet):
    sick, healthy = fleet.hosts_in("enrolled", 10), fleet.host_in("enrolled", "fra")
    fleet.lab.ironics["ams-1"].freeze()
    stuck = [fleet.request("power", host, action="on") for host in sick]

    fleet.run("power", healthy, action="on")

    assert fleet.machine(healthy).power() == "on"
    assert not Step.objects.filter(operation__in=stuck).exclude(error="").exists(), "it waited for their timeouts"
    fleet.lab.ironics["ams-1"].thaw()
    for operation in stuck:
        fleet.finish(operation)


@pytest.mark.parametrize(
    "answer", [(200, HTML), (404, HTML), (200, b'{"nodes": 3}'), ironic_error(500, "database is locked")]
)
def test_rule_4_a_failed_listing_marks_nothing_as_gone(fleet, proxy, answer):
    foreign_node(fleet)
    watched = wait_for(Host.objects.first)

    proxy.meddle = lambda call: answer if call.path.startswith("/v1/nodes") else None

    assert "ams-1 answered" in fleet.wait_for_status("ams-1", "degraded").status_detail
    assert fleet.fresh(watched).stale


def test_rule_5_other_peoples_nodes_get_only_gets(fleet, proxy):
    node = foreign_node(fleet)
    watched = wait_for(Host.objects.first)

    fleet.edit(watched, name="ours-now", protected=True, bmc_password="guess")
    ironic_records.edit_ironic(SYSTEM, "ams-1", {"driver_info": {"deploy_iso": "http://127.0.0.1/other.iso"}})
    fleet.run("forget", watched)

    assert wait_for(Host.objects.first).node_uuid.hex == node["uuid"].replace("-", "")
    assert proxy.writes() == []


def test_rule_6_secrets_are_in_no_row_history_or_log(fleet, proxy, caplog):
    caplog.set_level("DEBUG", "workflows")
    host = fleet.host_in("available")
    fleet.ironic("fra-1")
    secrets = [fleet.machine(host).bmc_password, fleet.lab.ironics["fra-1"].password, "marker-user-data"]
    proxy.meddle = lambda call: ironic_error(400, f"Cannot use {call.body}") if call.verb == "active" else None
    echoed = fleet.run("provision", host, image=fleet.image(), user_data=SECRET_USER_DATA, ends="failed")
    proxy.meddle = lambda call: None
    deployed = fleet.run("provision", host, image=fleet.image(), user_data=SECRET_USER_DATA)

    async def histories(client):
        await client.get_workflow_handle(str(deployed.pk)).result()
        return [await client.get_workflow_handle(workflow).fetch_history() for workflow in workflows]

    workflows = [str(pk) for pk in Operation.objects.values_list("pk", flat=True)]
    recorded = b"".join(event.SerializeToString() for history in fleet.temporal(histories) for event in history.events)
    models = Event._meta.app_config.get_models()
    rows = "".join(serializers.serialize("json", model.objects.all()) for model in models)

    assert "Cannot use" in echoed.error_detail and b"Cannot use" in recorded
    assert b"The machine boots" in recorded
    for secret in secrets:
        assert secret.encode() not in recorded
        assert secret not in rows + caplog.text


@pytest.mark.timings(quiet_node_poll=0.5)
def test_rule_7_a_wait_ends_at_its_deadline(fleet, monkeypatch):
    host = fleet.host_in("enrolled")
    monkeypatch.setitem(steps.STEPS, "inspect", steps.StepDefinition("inspect", "Inspect the hardware", 3))
    fleet.machine(host).hold("boot")

    failed = fleet.run("inspect", host, method="agent", ends="failed")

    assert failed.error_code == "deadline_passed"
    assert (fleet.node(host)["provision_state"], fleet.fresh(host).state) == ("manageable", "enrolled")


@IMPATIENT
def test_rule_7_retries_are_bounded_and_say_what_answered(fleet, proxy):
    host = fleet.host_in("enrolled")
    proxy.meddle = lambda call: (502, HTML) if str(host.node_uuid) in call.path else None

    failed = fleet.run("clean", host, ends="failed")

    assert "HTTP 502 with text/html" in failed.error_detail
    assert (failed.steps.first().attempts, fleet.fresh(host).state) == (2, "enrolled")


def test_rule_7_a_stuck_host_can_be_forgotten_while_its_ironic_is_away_and_enrolled_again(fleet, proxy):
    host = fleet.host_in("enrolled")
    machine = fleet.machine(host)
    machine.hold("boot")
    stuck = fleet.request("clean", host)
    machine.wait_until_held()
    proxy.meddle = lambda call: (502, HTML)
    fleet.wait_for_status("ams-1", "degraded")

    assert "when ams-1 answers" in fleet.run("forget", host).steps.get().detail
    assert fleet.finish(stuck, "cancelled").error_code == "superseded"

    same = {"name": host.name, "site": "ams", "bmc_address": host.bmc_address, "boot_mac": host.boot_mac}
    again = host_records.create_host(
        SYSTEM, same | {"bmc_username": machine.bmc_username, "bmc_password": machine.bmc_password}
    )
    enrolling = fleet.request("enroll", again)
    wait_for(Operation.objects.filter(pk=enrolling.pk, state="queued", note__contains="HTTP 502").exists)
    proxy.meddle = lambda call: None
    fleet.finish(enrolling)
    assert [node["uuid"] for node in fleet.nodes()] == [str(fleet.fresh(again).node_uuid)]
    assert Host.objects.count() == 1


def test_rule_8_hosts_of_a_silent_ironic_are_stale_and_keep_their_last_values(fleet):
    fleet.ironic(down_after_seconds=3)
    host = fleet.host_in("enrolled")
    fleet.run("power", host, action="on")
    # With so short a limit, one slow poll makes the host stale until the next.
    wait_for(lambda: not fleet.fresh(host).stale)

    fleet.lab.ironics["ams-1"].freeze()

    assert "did not answer" in fleet.wait_for_status("ams-1", "down").status_detail
    assert (fleet.fresh(host).stale, fleet.fresh(host).power) == (True, "on")
    fleet.lab.ironics["ams-1"].thaw()
    fleet.wait_for_status("ams-1", "up")
    wait_for(lambda: not fleet.fresh(host).stale)
