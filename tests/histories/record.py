"""Records the histories that `test_replay.py` replays: `pytest tests/histories/record.py`.

A history that exists is kept, since it stands for workflows that a released version may have left in flight.
"""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from inventory.policy.access import SYSTEM
from inventory.services.operations import progress
from inventory.services.rollouts.rollout_requests import confirm_rollout
from tests.support.waiting import wait_for

FOLDER = Path(__file__).parent
# They tell of the recording machine, and replay does not read them.
DROPPED = ("identity", "stackTrace", "workerVersion", "workerInstanceKey", "binaryChecksum")


def scrubbed(value):
    if isinstance(value, dict) and value.get("kind") == "TASK_QUEUE_KIND_STICKY":
        return value | {"name": "sticky"}
    if isinstance(value, dict):
        return {key: scrubbed(item) for key, item in value.items() if key not in DROPPED}
    return [scrubbed(item) for item in value] if isinstance(value, list) else value


def keep(fleet, name, operation, suffix=""):
    async def closed_history(client):
        handle = client.get_workflow_handle(f"{operation.pk}{suffix}")
        return (await handle.describe()).close_time and await handle.fetch_history()

    store(name, wait_for(lambda: fleet.temporal(closed_history)))


def store(name, history):
    if not (path := FOLDER / f"{name}.json").exists():
        events = ",\n".join(json.dumps(event) for event in scrubbed(history.to_json_dict())["events"])
        path.write_text(f'{{"events": [\n{events}\n]}}\n')
    assert json.loads(path.read_text())["events"]


def test_record_host_operations(fleet):
    host = fleet.host_in("new", bmc_password="wrong")
    keep(fleet, "enroll-failed", fleet.run("enroll", host, ends="failed"))
    fleet.edit(host, bmc_password=fleet.machine(host).bmc_password)
    keep(fleet, "enroll", fleet.run("enroll", host))

    fleet.machine(host).hold("boot")
    for how, state, suffix in [("cancel", "cancelled", ""), ("terminate", "failed", "-wind-down")]:
        operation = fleet.request("inspect", host, method="agent")
        wait_for(lambda: fleet.node(host)["provision_state"] == "inspect wait")
        fleet.temporal(lambda client: getattr(client.get_workflow_handle(str(operation.pk)), how)())  # noqa: B023
        keep(fleet, f"inspect-{how}", fleet.finish(operation, state), suffix)
    fleet.machine(host).release()

    fleet.run("clean", host)
    fleet.machine(host).fail_next("write_image")
    keep(fleet, "provision-failed", fleet.run("provision", host, image=fleet.image(), ends="failed"))
    keep(fleet, "provision", fleet.run("provision", host, image=fleet.image()))


def test_record_moves(fleet):
    primary, _ = fleet.pair()
    (host,) = fleet.running(1)
    fleet.machine(host).set_bmc_password("changed on the machine")
    keep(fleet, "migrate-rolled-back", fleet.run("migrate", host, target="ams-2", ends="failed"))
    fleet.machine(host).set_bmc_password(fleet.machine(host).bmc_password)

    fleet.confirm(failover := fleet.run("failover", primary, ends="waiting"))
    keep(fleet, "failover", fleet.finish(failover))
    keep(fleet, "migrate", fleet.run("migrate", host, target="ams-1"))


def test_record_steps_that_share_an_activity(fleet):
    fleet.pair()
    (host,) = fleet.running(1)
    keep(fleet, "shared-migrate", fleet.run("migrate", host, target="ams-2"))
    fleet.machine(host).set_bmc_password("changed on the machine")
    keep(fleet, "shared-migrate-rolled-back", fleet.run("migrate", host, target="ams-1", ends="failed"))


def test_record_named_groups_and_waits_in_the_workflow(fleet):
    primary, _ = fleet.pair()
    (host,) = fleet.running(1)

    def waiting_failover():
        failover = fleet.run("failover", primary, ends="waiting")

        async def timer_has_started(client):
            history = await client.get_workflow_handle(str(failover.pk)).fetch_history()
            return any(event.HasField("timer_started_event_attributes") for event in history.events)

        wait_for(lambda: fleet.temporal(timer_has_started))
        return failover

    keep(fleet, "signalled-failover-cancelled", fleet.cancel(waiting_failover()))
    keep(fleet, "signalled-failover", fleet.finish(fleet.confirm(waiting_failover())))
    keep(fleet, "grouped-migrate", fleet.run("migrate", host, target="ams-1"))
    fleet.machine(host).set_bmc_password("changed on the machine")
    keep(fleet, "grouped-migrate-rolled-back", fleet.run("migrate", host, target="ams-2", ends="failed"))


def test_record_a_wait_that_times_out(scripted, monkeypatch):
    monkeypatch.setattr(progress, "CONFIRMATION_TIMEOUT", timedelta(seconds=2))
    scripted.host()
    failover = scripted.reaches(scripted.records.request_of("failover", scripted.main), "failed")
    keep(scripted, "failover-unconfirmed", failover)


@pytest.mark.timings(rollout_history_events=80)
def test_record_a_rollout(rolling):
    rolling.held.add("b1")
    rollout = rolling.start(rolling.hosts("a1", "b1"), soak_seconds=2, approve="canary")
    rolling.reaches(rollout, "waiting", "approval")
    rolling.sleeps_in(rollout, "finish_wave")
    confirm_rollout(SYSTEM, rollout.pk)
    wait_for(lambda: rolling.polls["b1"])
    for signal, state, waits_for in [("pause", "waiting", "paused"), ("resume", "running", "")]:
        rolling.workflow(rollout, lambda workflow: workflow.signal(signal))  # noqa: B023
        rolling.reaches(rollout, state, waits_for)
    wait_for(lambda: len(rolling.runs(rollout)) == 2)
    rolling.workflow(rollout, lambda workflow: workflow.cancel())
    assert rolling.final_status(rollout) == "CANCELED"
    for name, history in zip(("rollout-continued", "rollout-cancelled"), rolling.runs(rollout), strict=True):
        store(name, history)
