"""What an operation costs its Ironic and Temporal. These count; `make bench` times."""

from collections import Counter
from datetime import timedelta
from unittest.mock import patch

from django.utils import timezone

from inventory.access import SYSTEM
from inventory.actions import ACTIONS
from inventory.models import Ironic, Operation
from inventory.services import batches, progress, takeover
from inventory.steps import STEPS
from tests.inventory.by_hand import dispatch
from tests.inventory.conftest import Records
from tests.support.waiting import wait_for
from workflows import precedence
from workflows.activities import looks, runner
from workflows.activities.attempt import Attempt
from workflows.activities.catalogue import STEP_FUNCTIONS
from workflows.ironic import readings
from workflows.ironic.transport import Transport
from workflows.planning import calls_for


def events_of(fleet, operation):
    async def count(client):
        await (handle := client.get_workflow_handle(str(operation.pk))).result()
        return (await handle.describe()).history_length

    return fleet.temporal(count)


def test_every_step_is_run_once_and_in_order_and_a_long_one_by_an_activity_of_its_own():
    for action in ACTIONS.values():
        calls = calls_for(action.steps)

        assert tuple(name for call in calls for name in call.holds or [call.name]) == action.steps
        assert sum(call.deadline_seconds for call in calls) == sum(
            STEPS[name].deadline_seconds for name in action.steps
        )
    assert [call.holds or call.name for call in calls_for(ACTIONS["provision"].steps)] == [
        ["prepare", "set_image"],
        "deploy",
    ]
    assert len(calls_for(ACTIONS["migrate"].steps)) == 1


def test_rule_1_a_workflow_looks_for_its_cancellation_before_each_step_that_powers_or_erases():
    shared = {name for action in ACTIONS.values() for call in calls_for(action.steps) for name in call.holds}

    assert shared.isdisjoint({"power", "inspect", "erase", "deploy"})


def test_a_migration_reads_its_source_twice_and_writes_to_it_three_times(fleet, proxy, monkeypatch):
    # However slow this machine is, each step may use what the one before has read.
    monkeypatch.setattr(readings, "FRESH_SECONDS", 60)
    monkeypatch.setattr("workflows.activities.attempt.FRESH_SECONDS", 60)
    fleet.pair()
    (host,) = fleet.running(1)
    proxy.calls.clear()

    fleet.run("migrate", host, target="ams-2")

    of_the_node = Counter(call.method for call in proxy.calls if f"/nodes/{host.node_uuid}" in call.path)
    assert of_the_node == {"GET": 2, "PUT": 1, "PATCH": 1, "DELETE": 1}


def test_rule_1_each_step_towards_an_erasure_asks_ironic_again(fleet, proxy, monkeypatch):
    monkeypatch.setattr(readings, "FRESH_SECONDS", 60)
    monkeypatch.setattr("workflows.activities.attempt.FRESH_SECONDS", 60)
    host = fleet.host_in("available")
    ironic, path = fleet.lab.ironics["ams-1"], f"nodes/{host.node_uuid}"

    def hold_it_as_the_first_step_ends(call):
        if f"/ports?node={host.node_uuid}" in call.path:
            ironic.request("PUT", f"{path}/maintenance", {"reason": "a technician"})

    proxy.meddle = hold_it_as_the_first_step_ends
    operation = fleet.run("provision", host, image=fleet.image(), ends="failed")

    assert (operation.error_code, operation.steps.get(state="failed").name) == ("in_maintenance", "set_image")


def test_waiting_nodes_are_watched_by_their_state_and_a_wait_adds_nothing_to_the_history(fleet, proxy, monkeypatch):
    monkeypatch.setattr("workflows.ironic.node_watch.NODES_PER_FETCH", 0.1)
    monkeypatch.setattr(looks, "QUIET_SECONDS", 0.3)
    quick, slow = fleet.hosts_in("enrolled", 2)
    fleet.machine(slow).hold("erase")
    brief, long = (fleet.request("clean", host) for host in (quick, slow))
    fleet.finish(brief)
    fleet.machine(slow).wait_until_held()
    proxy.calls.clear()

    wait_for(lambda: sum("provision_state=clean+wait" in call.path for call in proxy.calls) >= 8, hurry=False)
    fleet.machine(slow).release()

    assert events_of(fleet, fleet.finish(long)) == events_of(fleet, brief)


def test_a_cancellation_wakes_a_waiting_step_without_a_heartbeat(fleet, monkeypatch):
    monkeypatch.setattr(looks, "QUIET_SECONDS", 600)
    monkeypatch.setattr(runner.activity, "heartbeat", lambda *_: None)
    host = fleet.host_in("enrolled")
    fleet.machine(host).hold("boot")
    operation = fleet.request("inspect", host, method="agent")
    wait_for(operation.steps.filter(detail__contains="inspect wait").exists)

    fleet.cancel(operation)

    # With no heartbeat, Temporal would end the step as timed out, and not as having noticed.
    fleet.finish(operation, "cancelled")
    history = fleet.temporal(lambda client: client.get_workflow_handle(str(operation.pk)).fetch_history()).to_json()
    assert "ACTIVITY_TASK_TIMED_OUT" not in history


def test_a_batch_stands_aside_for_a_single_request_and_then_has_as_long_to_itself(monkeypatch):
    began, turns = timezone.now(), precedence.Precedence()

    def at(seconds, *asked):
        monkeypatch.setattr(timezone, "now", lambda: began + timedelta(seconds=seconds))
        turns.give_to(began + timedelta(seconds=each) for each in asked)
        return round(turns.seconds_left, 3)

    assert at(10, 5) == 0
    assert [at(11, 11), at(11.5, 11, 11.5), at(12.5, 12.5), at(13, 12.5)] == [1, 0.5, 0, 0.5]
    # The request has ended; and then one comes from a machine whose clock is ahead.
    assert [at(13.1), at(20, 900)] == [0, 1]


def test_only_a_batchs_operations_stand_aside_and_never_a_failovers(db):
    records = Records()
    healthy, dead, standby = records.ironic("a"), records.ironic("b", status="down"), records.ironic("c")
    single, batched = (records.host(name, state="provisioned", ironic=healthy) for name in ("single", "batched"))
    records.host("stranded", state="provisioned", ironic=dead)
    records.request("power", single, action="reboot")
    batches.request_batch(SYSTEM, {"kind": "power", "hosts": [str(batched.pk)], "params": {"action": "reboot"}})
    takeover.open_batch_of(records.request_of("failover", dead, target=standby.name))
    dispatch()

    can_wait = {each.subject_name: precedence.can_wait(each) for each in Operation.objects.exclude(host=None)}
    assert can_wait == {"single": False, "batched": True, "stranded": False}


def test_a_step_that_an_abandoned_attempt_has_finished_is_passed_over(db):
    records = Records()
    operation = records.request("migrate", records.host(ironic=records.ironic("a")), target=records.ironic("b").name)
    dispatch()
    for hears_of_it_in_mid_step, name in enumerate(["read_source", "preflight"]):
        attempt = Attempt(str(operation.pk), [name, "fence_source"])
        attempt.begin()
        if not hears_of_it_in_mid_step:
            attempt.what_is_known()
        progress.finish_step(operation.pk, name, "", {})
        with patch.dict(STEP_FUNCTIONS, {name: lambda run: run.require_current()}):
            assert looks.look(attempt) is None
        assert attempt.names == ["fence_source"]


def test_an_ironic_and_its_keystone_each_get_the_proxy_that_the_environment_names(monkeypatch):
    for name in ("no_proxy", "all_proxy", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:3")
    monkeypatch.setenv("no_proxy", "localhost")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/own/bundle.pem")

    http = Transport(Ironic(name="a", url="https://127.0.0.1:1", keystone_url="https://localhost:2"))._session()

    assert (http.session.proxies, http.verify) == ({"https://127.0.0.1": "http://127.0.0.1:3"}, "/own/bundle.pem")
