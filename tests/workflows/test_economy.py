"""What an operation costs its Ironic and Temporal. These count; `make bench` times."""

import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from operator import sub
from unittest.mock import patch

import pytest

from inventory.models import Event, Host, Ironic, Site
from inventory.policy.actions import ACTIONS
from inventory.policy.steps import STEPS, StepDefinition
from inventory.services.hosts.snapshots import snapshot_of
from inventory.services.operations import progress
from tests.support.builders.by_hand import dispatch
from tests.support.builders.records import Records
from tests.support.timings import SHORT
from tests.support.waiting import wait_for
from workflows.activities import polling, runner
from workflows.activities.planning import calls_for
from workflows.ironic.client import read_together
from workflows.ironic.transport import Transport
from workflows.steps.attempt import Attempt
from workflows.steps.registry import STEP_FUNCTIONS
from workflows.steps.step_run import StepRun


def events_of(fleet, operation):
    async def count(client):
        await (handle := client.get_workflow_handle(str(operation.pk))).result()
        return (await handle.describe()).history_length

    return fleet.temporal(count)


def test_every_step_is_run_once_and_in_order():
    for action in ACTIONS.values():
        calls = calls_for(action.steps)

        assert tuple(name for call in calls for name in call.holds or [call.name]) == action.steps
        assert sum(call.deadline_seconds for call in calls) == sum(
            STEPS[name].deadline_seconds for name in action.steps
        )


@pytest.mark.parametrize(
    ("kind", "activities"),
    [
        ("provision", ["prepare_deployment", "deploy"]),
        ("power", ["prepare", "power"]),
        ("migrate", ["check_move", "build_copy", "switch_owner", "finish_move"]),
        ("rehome", ["preflight", "build_copy", "switch_owner", "finish_move"]),
    ],
)
def test_steps_share_an_activity_only_by_declaration(kind, activities):
    assert [call.name for call in calls_for(ACTIONS[kind].steps)] == activities


def test_a_repeated_step_has_an_activity_for_each_time():
    calls = calls_for(["power:off", "power:on"])

    assert [(call.name, call.holds) for call in calls] == [("power", ["power:off"]), ("power", ["power:on"])]


def test_no_group_has_the_name_of_a_step_since_both_name_activities():
    assert {step.group.name for step in STEPS.values() if step.group}.isdisjoint(STEPS)


def test_rule_1_a_workflow_checks_for_its_cancellation_before_each_step_that_powers_or_erases():
    shared = {name for action in ACTIONS.values() for call in calls_for(action.steps) for name in call.holds}

    assert shared.isdisjoint({"power", "inspect", "erase", "deploy"})
    with pytest.raises(ValueError, match="may power or erase"):
        StepDefinition("flash", "Flash the firmware", group=STEPS["prepare"].group)


def test_a_migration_reads_its_source_three_times_and_writes_to_it_three_times(fleet, proxy):
    fleet.pair()
    (host,) = fleet.running(1)
    proxy.calls.clear()

    fleet.run("migrate", host, target="ams-2")

    of_the_node = Counter(call.method for call in proxy.calls if f"/nodes/{host.node_uuid}" in call.path)
    assert of_the_node == {"GET": 3, "PUT": 1, "PATCH": 1, "DELETE": 1}


@pytest.mark.timings(just_read=600)
def test_a_migration_verifies_its_new_node_without_reading_it_first(fleet, proxy):
    fleet.pair()
    (host,) = fleet.running(1)
    fleet.run("migrate", host, target="ams-2")
    proxy.calls.clear()

    fleet.run("migrate", host, target="ams-1")

    verbs = [call.method for call in proxy.calls if f"/nodes/{host.node_uuid}" in call.path or call.method == "POST"]
    built = verbs[verbs.index("POST") :]
    # The node and its port, its maintenance and `manage`; then `adopt`, with one read for each poll between them.
    assert built[:4] == ["POST", "POST", "PUT", "PUT"]
    assert [verb for verb in built[4:] if verb != "GET"] == ["PUT", "PATCH", "PATCH"]


@pytest.mark.parametrize(("just_read", "reads"), [(600, 0), (0, 1)])
def test_a_step_starts_from_the_commit_that_began_it_unless_it_has_waited(
    records, django_assert_num_queries, just_read, reads
):
    operation = records.request("migrate", records.host(ironic=records.ironic("a")), target=records.ironic("b").name)
    dispatch()
    attempt = Attempt(str(operation.pk), ["read_source", "preflight"], replace(SHORT, just_read=just_read))
    attempt.begin()
    with django_assert_num_queries(reads):
        first = StepRun(attempt)
    first.finish("Done.")

    with django_assert_num_queries(reads):
        assert StepRun(attempt).step.state == "running"
    with django_assert_num_queries(1):
        StepRun(attempt)


def test_a_snapshot_outdates_the_observers_listing_and_has_an_event_only_if_the_host_changes(records):
    host = records.host(ironic=records.ironic("a"))
    operation = records.request("migrate", host, target=records.ironic("b").name)
    dispatch()
    progress.begin_attempt(operation.pk, "read_source")

    def store(driver_info):
        def counts():
            return Host.objects.get().version, Event.objects.filter(object="host").count()

        before, node = counts(), {"uuid": str(host.node_uuid), "driver": "redfish", "driver_info": driver_info}
        progress.update_snapshot(operation.pk, "read_source", {"node": snapshot_of(host).get("node", {}) | node})
        return tuple(map(sub, counts(), before))

    store({})
    assert store({"redfish_username": "root"}) == (1, 0)
    assert store({"redfish_password": "******"}) == (1, 1)


def test_reads_that_are_made_together_overlap_and_the_first_failure_is_raised():
    everyone = threading.Barrier(3)

    def meet(result):
        everyone.wait(30)
        return 1 / result

    assert read_together(*(partial(meet, number) for number in (1, 2, 4))) == [1, 0.5, 0.25]
    with pytest.raises(ZeroDivisionError):
        read_together(*(partial(meet, number) for number in (1, 0, None)))


def test_rule_1_each_step_towards_an_erasure_asks_ironic_again(fleet, proxy):
    host = fleet.host_in("available")
    ironic, path = fleet.lab.ironics["ams-1"], f"nodes/{host.node_uuid}"

    def hold_it_as_the_first_step_ends(call):
        if f"/ports?node={host.node_uuid}" in call.path:
            ironic.request("PUT", f"{path}/maintenance", {"reason": "a technician"})

    proxy.meddle = hold_it_as_the_first_step_ends
    operation = fleet.run("provision", host, image=fleet.image(), ends="failed")

    assert (operation.error_code, operation.steps.get(state="failed").name) == ("in_maintenance", "set_image")


@pytest.mark.timings(quiet_node_poll=0.3)
def test_waiting_nodes_are_watched_by_their_state_and_a_wait_adds_nothing_to_the_history(fleet, proxy, monkeypatch):
    monkeypatch.setattr("workflows.ironic.node_watch.NODES_PER_FETCH", 0.1)
    quick, slow = fleet.hosts_in("enrolled", 2)
    fleet.machine(slow).hold("erase")
    brief, long = (fleet.request("clean", host) for host in (quick, slow))
    fleet.finish(brief)
    fleet.machine(slow).wait_until_held()
    proxy.calls.clear()

    wait_for(lambda: sum("provision_state=clean+wait" in call.path for call in proxy.calls) >= 8, hurry=False)
    fleet.machine(slow).release()

    assert events_of(fleet, fleet.finish(long)) == events_of(fleet, brief)


@pytest.mark.timings(quiet_node_poll=600)
def test_a_cancellation_wakes_a_waiting_step_without_a_heartbeat(fleet, monkeypatch):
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


def test_a_step_that_an_abandoned_attempt_has_finished_is_passed_over(db):
    records = Records()
    operation = records.request("migrate", records.host(ironic=records.ironic("a")), target=records.ironic("b").name)
    dispatch()
    for hears_of_it_in_mid_step, name in enumerate(["read_source", "preflight"]):
        attempt = Attempt(str(operation.pk), [name, "fence_source"], replace(SHORT, just_read=0))
        attempt.begin()
        finish = partial(progress.finish_step, operation.pk, name, "", {})
        if not hears_of_it_in_mid_step:
            finish()
        with patch.dict(STEP_FUNCTIONS, {name: lambda run, finish=finish: (finish(), run.require_current())}):
            assert polling.poll_step(attempt) is None
        assert attempt.names == ["fence_source"]


def test_an_ironic_and_its_keystone_each_get_the_proxy_that_the_environment_names(monkeypatch):
    for name in ("no_proxy", "all_proxy", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:3")
    monkeypatch.setenv("no_proxy", "localhost")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/own/bundle.pem")

    http = Transport(
        Ironic(name="a", site=Site(), url="https://127.0.0.1:1", keystone_url="https://localhost:2")
    ).session

    assert (http.session.proxies, http.verify) == ({"https://127.0.0.1": "http://127.0.0.1:3"}, "/own/bundle.pem")
