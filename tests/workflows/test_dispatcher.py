"""The dispatcher's own failures, and how several workers share its work."""

import asyncio
import threading
from collections import Counter
from dataclasses import replace

import pytest
from temporalio.client import Client, WorkflowHandle

from inventory.base.locks import Lock
from inventory.models import Operation
from inventory.policy.access import SYSTEM
from inventory.services.batches.batch_requests import request_batch
from inventory.services.workers import live_workers
from tests.support.builders.records import Records
from tests.support.fleet import WorkerThread
from tests.support.timings import SHORT
from tests.support.waiting import wait_for
from workflows import dispatcher, worker
from workflows.kubernetes.loop_manager import LoopManager
from workflows.steps.registry import STEP_FUNCTIONS
from workflows.steps.step_run import Pending


def bug(*arguments):
    raise KeyError("marker-bug")


def test_rule_7_a_worker_whose_dispatcher_dies_exits_with_the_error(transactional_db, monkeypatch):
    monkeypatch.setattr(dispatcher, "direct_connection_params", bug)

    with pytest.raises(KeyError, match="marker-bug"):
        asyncio.run(asyncio.wait_for(worker.work(asyncio.Event(), SHORT), 20))
    assert not live_workers().exists()


def test_a_bug_in_a_loop_of_the_dispatcher_is_logged_with_its_traceback(transactional_db, monkeypatch, caplog):
    monkeypatch.setattr(dispatcher, "advance_intakes", bug)
    running = WorkerThread(SHORT)
    running.start()
    try:
        record = wait_for(lambda: next((each for each in caplog.records if each.name == dispatcher.__name__), None))
    finally:
        running.stop()

    assert record.exc_info and record.exc_info[0] is KeyError


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_bug_does_not_end_the_thread_that_starts_the_controllers():
    readings, read_again = iter([bug]), threading.Event()
    keeper = LoopManager(Lock.ADMISSION, lambda: next(readings, read_again.set)() or {}, bug, SHORT)
    keeper.start()
    try:
        assert read_again.wait(10)
    finally:
        keeper.stop(5)


@pytest.fixture
def two_workers(transactional_db, settings, temporal, monkeypatch, request):
    def wait(run):
        raise Pending(seconds=5)

    monkeypatch.setitem(STEP_FUNCTIONS, "set_maintenance", wait)
    temporal.start()
    settings.TEMPORAL_ADDRESS, settings.TEMPORAL_TASK_QUEUE = temporal.address, request.node.name
    workers = [WorkerThread(replace(SHORT, dispatcher_sweep=0.2)) for _ in range(2)]
    for each in workers:
        each.start()
    wait_for(lambda: live_workers().count() == 2)
    yield workers
    for each in workers:
        each.stop()


def test_one_worker_waits_for_each_workflow_and_another_takes_over_from_it(two_workers, temporal, monkeypatch):
    starts, polls = set(), Counter()
    real_start, real_result = Client.start_workflow, WorkflowHandle.result

    async def start_workflow(client, *arguments, **options):
        handle = await real_start(client, *arguments, **options)
        starts.add((client, options["id"]))
        return handle

    async def result(handle):
        polls[handle.id] += 1
        return await real_result(handle)

    monkeypatch.setattr(Client, "start_workflow", start_workflow)
    monkeypatch.setattr(WorkflowHandle, "result", result)
    records = Records()
    ids = [str(records.request("maintenance", records.host(name), on=True).pk) for name in "abcdef"]

    wait_for(lambda: len(starts) == 2 * len(ids) and len(polls) == len(ids), "both workers to see every operation")
    assert polls == dict.fromkeys(ids, 1)

    async def terminate_all():
        client = await Client.connect(temporal.address)
        for operation_id in ids:
            await client.get_workflow_handle(operation_id).terminate()

    two_workers[0].stop()
    asyncio.run(terminate_all())
    wait_for(lambda: Operation.objects.filter(error_code="terminated", state="failed").count() == len(ids))


@pytest.mark.timings(dispatcher_sweep=600, rollout_poll=600)
def test_a_rollout_goes_from_host_to_host_on_notifications_alone(rolling):
    rollout = rolling.start(rolling.hosts("a1", "a2", "a3"), canary=0)

    rolling.reaches(rollout, "succeeded")
    assert rolling.rebooted == ["a1", "a2", "a3"]


@pytest.mark.timings(urgent_request=600)
def test_a_batch_starts_no_host_while_a_single_reboot_is_urgent(rolling):
    single, other = rolling.hosts("a1", "a2")
    rolling.held.add("a1")
    reboot = rolling.scripted.records.request("power", single, action="reboot")
    wait_for(lambda: rolling.polls["a1"] > 2)
    request_batch(SYSTEM, {"kind": "power", "params": {"action": "reboot"}, "hosts": [str(other.pk)]})
    polls = rolling.polls["a1"]
    wait_for(lambda: rolling.polls["a1"] > polls + 5)
    rolling.held.clear()

    wait_for(lambda: rolling.rebooted == ["a1", "a2"])
    assert other.operations.get().created_at > rolling.scripted.reaches(reboot, "succeeded").finished_at


def test_rule_7_requests_that_are_always_urgent_do_not_starve_a_batch(rolling, monkeypatch):
    real = dispatcher.watched_operations
    monkeypatch.setattr(dispatcher, "watched_operations", lambda *_: real(600))
    single, *others = rolling.hosts("a1", "a2", "a3")
    rolling.held.add("a1")
    rolling.scripted.records.request("power", single, action="reboot")
    wait_for(lambda: rolling.polls["a1"])

    request_batch(SYSTEM, {"kind": "power", "params": {"action": "reboot"}, "hosts": [str(each.pk) for each in others]})
    wait_for(lambda: sorted(rolling.rebooted) == ["a2", "a3"])
