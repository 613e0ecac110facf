"""Records the histories that `test_replay.py` replays: `pytest tests/histories/record.py`.

A history that exists is kept, since it stands for workflows that a released version may have left in flight.
"""

import json
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from django.conf import settings
from temporalio.service import RPCError

from inventory.models import Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.operations import progress
from inventory.services.rollouts.rollout_requests import confirm_rollout
from tests.support.waiting import wait_for
from tests.support.warm_standby import keep_warm, wait_for_copies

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


def test_record_a_warm_standby(fleet):
    primary, _ = fleet.pair(fencing="passive", drill_interval_hours=24)
    (host,) = fleet.running(1)

    async def trigger(client):
        with suppress(RPCError):
            await client.get_schedule_handle(f"{settings.TEMPORAL_TASK_QUEUE}:drill:ams-1").trigger()
            return True

    async def scheduled_history(client):
        schedule = await client.get_schedule_handle(f"{settings.TEMPORAL_TASK_QUEUE}:drill:ams-1").describe()
        for each in schedule.info.recent_actions:
            handle = client.get_workflow_handle(each.action.workflow_id)
            return (await handle.describe()).close_time and await handle.fetch_history()

    wait_for(lambda: fleet.temporal(trigger))
    keep(fleet, "drill", fleet.finish(wait_for(Operation.objects.filter(kind="drill").first)))
    store("scheduled-drill", wait_for(lambda: fleet.temporal(scheduled_history)))

    keep_warm("ams-1", "ams-2")
    wait_for_copies([host])
    keep(fleet, "warm-failover", fleet.run("failover", primary))
    wait_for(lambda: not fleet.nodes("ams-1"))
    keep_warm("ams-2", "ams-1")
    wait_for_copies([host])
    keep(fleet, "warm-drain", fleet.run("drain", Ironic.objects.get(name="ams-2")))
    keep(fleet, "warm-migrate", host.operations.get(kind="migrate"))


def test_record_steps_in_the_groups_of_a_deployment(fleet):
    host = fleet.host_in("new")
    keep(fleet, "grouped-onboard", fleet.run("onboard", host))
    keep(fleet, "grouped-provision", fleet.run("provision", host, image=fleet.image()))
    keep(fleet, "grouped-reboot", fleet.run("power", host, action="reboot"))
