"""Which of a failover's moves get threads, while a request waits for one of them."""

import asyncio
import threading
from contextlib import closing

import pytest

from tests.support.builders.failovers import at_fence, move_of, past_fence
from workflows.activities.move_priority import THREADS_WHILE_YIELDING, MovePriority
from workflows.runtime.threads import THREADS_PER_IRONIC, Threads
from workflows.runtime.timings import Timings
from workflows.steps.attempt import Attempt

OTHERS = [f"other-{number}" for number in range(THREADS_PER_IRONIC)]


@pytest.fixture
def attempts(records):
    """A function that begins each move of a failover, and returns the requested one and the others."""
    main = records.ironic("main", status="down", standby=records.ironic("standby").name)
    hosts = [records.host(name, state="provisioned", ironic=main) for name in ("requested", *OTHERS)]
    failover = at_fence(records, main)
    records.request("power", hosts[0], action="reboot")
    past_fence(failover)

    def begin(seconds):
        timings = Timings(requested_move_priority=seconds)
        begun = [Attempt(str(move_of(host.name).pk), ["preflight"], timings) for host in hosts]
        assert all(attempt.begin() for attempt in begun)
        return begun[0], begun[1:]

    return begin


class HeldPolls:
    """Polls that hold their threads until the block ends."""

    def __init__(self):
        self.threads, self.may_end, self.begun, self.tasks = Threads(), threading.Event(), [], []
        self.priority = MovePriority(self.threads)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.may_end.set()
        with closing(self.threads):
            await asyncio.wait_for(asyncio.gather(*self.tasks), 60)

    async def start(self, attempts, until_begun):
        def hold(attempt):
            self.begun.append(attempt)
            self.may_end.wait(120)

        self.tasks += [asyncio.create_task(self.priority.poll(attempt, hold)) for attempt in attempts]
        async with asyncio.timeout(60):
            while len(self.begun) < until_begun:
                await asyncio.sleep(0.01)

    async def poll(self, attempt):
        return await asyncio.wait_for(self.priority.poll(attempt, lambda _: "polled"), 60)


def test_the_other_moves_keep_two_threads_while_a_request_waits_for_one(attempts):
    requested, others = attempts(600)

    async def run():
        async with HeldPolls() as polls:
            with polls.priority.running(requested):
                await polls.poll(requested)
                await polls.start(others, until_begun=THREADS_WHILE_YIELDING)
                # Whatever was given to the pool before this has begun when it returns.
                await polls.threads.on_recovery(requested.ironic_id, lambda: None)
                assert len(polls.begun) == THREADS_WHILE_YIELDING
        assert set(polls.begun) == set(others)

    asyncio.run(run())


@pytest.mark.parametrize("ended", ["the move", "its priority"])
def test_rule_11_the_other_moves_get_every_thread_back(attempts, ended):
    requested, others = attempts(600 if ended == "the move" else 3)

    async def run():
        async with HeldPolls() as polls:
            with polls.priority.running(requested):
                await polls.poll(requested)
                if ended == "its priority":
                    return await polls.start(others, until_begun=len(others))
            await polls.start(others, until_begun=len(others))
            assert await polls.poll(requested) == "polled"

    asyncio.run(run())
