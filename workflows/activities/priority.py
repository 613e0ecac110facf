"""Decides when a step's poll gets a thread, so that work for which a person waits overtakes bulk work.

Being admitted first is not enough, since all operations share the processors of the worker and of their Ironic.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar
from uuid import UUID

from django.utils import timezone

from inventory.services.scheduling.survey import AwaitedMove, Watched
from workflows.activities.move_queue import MoveQueue
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Clock, Timings
from workflows.runtime.waiting import is_set_within
from workflows.steps.attempt import Attempt

T = TypeVar("T")


class Priority:
    """The dispatcher tells this of the open operations in each of its sweeps."""

    def __init__(self, threads: Threads, timings: Timings, clock: Clock) -> None:
        self._threads, self._timings = threads, timings
        self._queues: defaultdict[int | None, MoveQueue] = defaultdict(partial(MoveQueue, clock))
        self._awaited_hosts: set[UUID] = set()
        # A rollback is not among these, since it may have an erasure to abort.
        self._in_batches: set[str] = set()
        self.nothing_urgent = asyncio.Event()

    def note_operations(self, operations: Sequence[Watched]) -> None:
        self._in_batches = {str(each.id) for each in operations if each.in_batch and not each.ending}
        if any(each.urgent for each in operations):
            self.nothing_urgent.clear()
        else:
            self.nothing_urgent.set()

    def note_awaited_moves(self, awaited: Sequence[AwaitedMove]) -> None:
        self._awaited_hosts = {move.host_id for move in awaited}
        urgent = {move.target_id for move in awaited if move.urgent}
        for target_id in {*self._queues, *urgent}:
            self._queues[target_id].set_yielding(target_id in urgent)

    async def poll(self, attempt: Attempt, work: Callable[[Attempt], T]) -> T:
        if (move := attempt.recovery_move) is None:
            await self._yield_to_urgent_requests(attempt)
            return await self._threads.on_ironic(attempt.ironic_id, work, attempt)
        if move.host_id in self._awaited_hosts:
            # The other moves may hold every thread of their pool.
            return await self._threads.on_ironic(attempt.ironic_id, work, attempt)
        age = timezone.now() - (move.started_at or move.created_at)
        async with self._queues[attempt.ironic_id].admitted(age.total_seconds()):
            return await self._threads.on_recovery(attempt.ironic_id, work, attempt)

    async def _yield_to_urgent_requests(self, attempt: Attempt) -> None:
        """Hold up a batch's host, but only once in an activity, so that no stream of requests can starve the batch."""
        if attempt.operation_id in self._in_batches and not (self.nothing_urgent.is_set() or attempt.has_yielded):
            attempt.has_yielded = True
            await is_set_within(self.nothing_urgent, self._timings.urgent_request)
