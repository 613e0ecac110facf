"""Which polls get threads, during a failover or beside an urgent request."""

import asyncio
import threading
from contextlib import closing
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from inventory.models import BatchItem, Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.batches.batch_requests import request_batch
from inventory.services.operations import progress
from inventory.services.operations.confirm import confirm_operation
from inventory.services.scheduling.survey import awaited_moves, watched_operations
from tests.support.builders.by_hand import dispatch
from tests.support.builders.failovers import at_fence, move_of, past_fence
from tests.support.waiting import wait_for
from workflows.activities import move_queue
from workflows.activities.move_queue import (
    LONGEST_LEAD_SECONDS,
    THREADS_WHILE_YIELDING,
    YIELDING_BURST_SECONDS,
    YIELDING_SHARE,
    MoveQueue,
)
from workflows.activities.priority import Priority
from workflows.runtime.threads import THREADS_PER_IRONIC, Threads
from workflows.runtime.timings import Clock, Timings
from workflows.steps.attempt import Attempt
from workflows.steps.step_run import Pending

OTHERS = [f"other-{number}" for number in range(THREADS_PER_IRONIC)]


@pytest.fixture(autouse=True)
def long_lease(monkeypatch):
    monkeypatch.setattr(move_queue, "YIELDING_LEASE_SECONDS", 600)


class StoppedClock(Clock):
    seconds = 0

    def now(self):
        return self.seconds


def begun(operation, step):
    attempt = Attempt(str(operation.pk), [step], Timings())
    assert attempt.begin()
    return attempt


async def settled():
    """Every task that could go on without a thread has done so."""
    for _ in range(10):
        await asyncio.sleep(0)


class HeldPolls:
    """Polls that hold their threads until the block ends."""

    def __init__(self, **timings):
        self.threads, self.may_end, self.begun, self.tasks = Threads(), threading.Event(), [], []
        self.priority = Priority(self.threads, Timings(**timings), StoppedClock())

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.may_end.set()
        with closing(self.threads):
            await asyncio.wait_for(asyncio.gather(*self.tasks), 60)

    async def start(self, attempts):
        def hold(attempt):
            self.begun.append(attempt)
            self.may_end.wait(120)

        self.tasks += [asyncio.create_task(self.priority.poll(attempt, hold)) for attempt in attempts]
        await settled()

    async def wait_until_begun(self, count):
        async with asyncio.timeout(60):
            while len(self.begun) < count:
                await asyncio.sleep(0.01)

    async def poll(self, attempt):
        return await asyncio.wait_for(self.priority.poll(attempt, lambda _: "polled"), 60)


@pytest.fixture
def moves(records):
    """The attempts of a failover's moves: the one that a request waits for, and the others."""
    main = records.ironic("main", status="down", standby=records.ironic("standby").name)
    hosts = [records.host(name, state="provisioned", ironic=main) for name in ("requested", *OTHERS)]
    failover = at_fence(records, main)
    records.request("power", hosts[0], action="reboot")
    past_fence(failover)
    requested, *others = (begun(move_of(host.name), "preflight") for host in hosts)
    return requested, others


@pytest.mark.parametrize("ended", ["the wait", "its urgency"])
def test_rule_11_the_other_moves_keep_a_thread_while_a_request_waits_and_then_get_all_back(moves, ended):
    requested, others = moves
    urgent, afterwards = awaited_moves(600), [] if ended == "the wait" else awaited_moves(0)

    async def run():
        async with HeldPolls() as polls:
            polls.priority.note_awaited_moves(urgent)
            await polls.start(others)
            await polls.wait_until_begun(THREADS_WHILE_YIELDING)
            assert await polls.poll(requested) == "polled"
            assert len(polls.begun) == THREADS_WHILE_YIELDING

            polls.priority.note_awaited_moves(afterwards)
            await polls.wait_until_begun(len(others))

    asyncio.run(run())


def test_an_awaited_move_gets_a_thread_while_the_others_hold_all_of_theirs(moves):
    requested, others = moves
    awaited = awaited_moves(600)

    async def run():
        async with HeldPolls() as polls:
            await polls.start(others)
            await polls.wait_until_begun(len(others))
            polls.priority.note_awaited_moves(awaited)
            assert await polls.poll(requested) == "polled"

    asyncio.run(run())


def test_an_older_move_runs_its_steps_before_a_younger_one_that_asked_first(moves):
    _, (holder, older, younger, *_) = moves
    awaited, polled = awaited_moves(600), []

    async def run():
        async with HeldPolls() as polls:

            async def two_steps(attempt):
                for _ in range(2):
                    await polls.priority.poll(attempt, polled.append)

            polls.priority.note_awaited_moves(awaited)
            await polls.start([holder])
            polls.tasks += [asyncio.create_task(two_steps(attempt)) for attempt in (younger, older)]
            await settled()

    older.recovery_move.started_at = timezone.now() - timedelta(seconds=LONGEST_LEAD_SECONDS)
    younger.recovery_move.started_at = timezone.now()
    asyncio.run(run())

    assert polled == [older, older, younger, younger]


def test_rule_11_the_moves_yield_only_to_a_single_request_whose_move_can_go_on(records):
    main = records.ironic("main", status="down", standby=records.ironic("standby").name)
    single, in_batch = (records.host(name, state="provisioned", ironic=main) for name in ("single", "in-batch"))
    failover = at_fence(records, main)
    _, of_a_batch = (records.request("power", host, action="reboot") for host in (single, in_batch))
    request_batch(SYSTEM, {"kind": "power", "params": {"action": "on"}, "hosts": [str(records.host(ironic=main).pk)]})
    BatchItem.objects.update(operation=of_a_batch)
    Operation.objects.update(created_at=timezone.now() - timedelta(hours=1))
    assert awaited_moves(600) == []

    past_fence(failover)
    assert awaited_moves(600) == [(single.pk, main.standby_id, True)]

    progress.wait_for_person(move_of("single").pk, "preflight", "The BMC could not be fenced.")
    assert awaited_moves(600) == []


def test_the_dispatcher_has_the_moves_yield_while_a_request_waits(scripted, monkeypatch):
    wanted, host = [], scripted.host()
    monkeypatch.setattr(MoveQueue, "set_yielding", lambda _, yields: wanted.append(yields))
    scripted.script["preflight"] = Mock(side_effect=Pending())
    Ironic.objects.filter(name="main").update(status="down")
    failover = scripted.records.request_of("failover", scripted.main)
    confirm_operation(SYSTEM, scripted.reaches(failover, "waiting").pk)
    wait_for(lambda: wanted, "the move to be queued")
    assert not any(wanted)

    scripted.records.request("power", host, action="reboot")

    wait_for(lambda: any(wanted), "the moves to yield")


def test_rule_11_an_urgent_request_holds_up_no_move_of_a_failover(moves, records):
    records.request("power", records.host("single", state="provisioned", ironic=records.ironic("third")), action="on")
    operations = watched_operations(600)
    assert any(each.urgent for each in operations)

    async def run():
        async with HeldPolls(urgent_request=600) as polls:
            polls.priority.note_operations(operations)
            assert await polls.poll(moves[1][0]) == "polled"

    asyncio.run(run())


@pytest.fixture
def reboots(records):
    """The attempts of a single reboot and of one in a batch."""
    ironic = records.ironic("main")
    single, other = (records.host(name, state="provisioned", ironic=ironic) for name in ("single", "other"))
    request_batch(SYSTEM, {"kind": "power", "params": {"action": "reboot"}, "hosts": [str(other.pk)]})
    records.request("power", single, action="reboot")
    dispatch()
    return [begun(Operation.objects.get(host=host), "prepare") for host in (single, other)]


def test_a_host_of_a_batch_waits_until_a_single_request_is_no_longer_urgent(reboots):
    single, in_batch = reboots
    urgent, afterwards = watched_operations(600), watched_operations(0)

    async def run():
        async with HeldPolls(urgent_request=600) as polls:
            polls.priority.note_operations(urgent)
            await polls.start([in_batch])
            assert await polls.poll(single) == "polled"
            assert not polls.begun

            polls.priority.note_operations(afterwards)
            await polls.wait_until_begun(1)

    asyncio.run(run())


def test_rule_7_a_host_of_a_batch_waits_only_once_for_requests_that_are_always_urgent(reboots):
    _, in_batch = reboots
    urgent = watched_operations(600)

    async def run():
        for seconds in (0.01, 600):
            async with HeldPolls(urgent_request=seconds) as polls:
                polls.priority.note_operations(urgent)
                assert await polls.poll(in_batch) == "polled"

    asyncio.run(run())


class QueuedPolls:
    """Polls that keep their places in a queue until they are cancelled."""

    def __init__(self):
        self.clock, self.admitted, self.tasks = StoppedClock(), [], {}
        self.queue = MoveQueue(self.clock)

    async def add(self, **ages):
        async def hold(name, age):
            async with self.queue.admitted(age):
                self.admitted.append(name)
                await asyncio.Event().wait()

        self.tasks |= {name: asyncio.create_task(hold(name, age)) for name, age in ages.items()}
        await settled()

    async def end(self, *names):
        for name in names:
            self.tasks[name].cancel()
            await settled()

    async def yields_after(self, seconds):
        """Whether, after that long, a second poll has to wait."""
        self.clock.seconds += seconds
        self.queue.set_yielding(True)
        self.admitted.clear()
        await self.add(first=0, second=0)
        yields = self.admitted == ["first"]
        await self.end("second", "first")
        return yields


def test_the_oldest_move_goes_first_but_starves_none_and_a_cancelled_one_keeps_no_place():
    async def run():
        polls = QueuedPolls()
        polls.queue.set_yielding(True)
        await polls.add(running=0, young=1, cancelled=20, old=10)
        polls.clock.seconds += LONGEST_LEAD_SECONDS
        await polls.add(ancient=3600)
        await polls.end("cancelled", "running", "old", "young")
        return polls.admitted

    assert asyncio.run(run()) == ["running", "old", "young", "ancient"]


def test_rule_11_the_yielding_ends_if_the_dispatcher_falls_silent(monkeypatch):
    monkeypatch.setattr(move_queue, "YIELDING_LEASE_SECONDS", 0.01)

    async def run():
        polls = QueuedPolls()
        polls.queue.set_yielding(True)
        await polls.add(first=0)
        async with asyncio.timeout(60), polls.queue.admitted(0):
            return polls.admitted

    assert asyncio.run(run()) == ["first"]


def test_rule_11_a_stream_of_requests_makes_the_moves_yield_for_only_a_share_of_the_time():
    async def run():
        polls = QueuedPolls()
        return [await polls.yields_after(1) for _ in range(600)]

    yielding = asyncio.run(run())

    assert all(yielding[:YIELDING_BURST_SECONDS])
    assert sum(yielding) == pytest.approx(YIELDING_BURST_SECONDS + 600 * YIELDING_SHARE, abs=2)
