"""Decides which threads run a step, so that a failover's move that a request waits for overtakes the others.

Being started first is not enough, since moves share the processors of the worker and of the target.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

from workflows.runtime.threads import Threads
from workflows.steps.attempt import Attempt

# The other moves to the same Ironic keep this many threads meanwhile, so the failover never stands still.
THREADS_WHILE_YIELDING = 2

T = TypeVar("T")


class MovePriority:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        # The attempts of the moves that requests wait for, while they run in this worker.
        self._requested: set[Attempt] = set()
        self._permits: defaultdict[int | None, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(THREADS_WHILE_YIELDING)
        )

    @contextmanager
    def running(self, attempt: Attempt) -> Iterator[None]:
        """Enclose all of an attempt's polls, and the waits between them."""
        try:
            yield
        finally:
            self._requested.discard(attempt)

    async def poll(self, attempt: Attempt, work: Callable[[Attempt], T]) -> T:
        if attempt.has_priority_until > time.monotonic():
            self._requested.add(attempt)
        elif attempt.is_recovery_move:
            async with self._yielding(attempt.target_id):
                return await self._threads.on_recovery(attempt.ironic_id, work, attempt)
        return await self._threads.on_ironic(attempt.ironic_id, work, attempt)

    @asynccontextmanager
    async def _yielding(self, target_id: int | None) -> AsyncIterator[None]:
        """Wait for a permit while a requested move has priority, but no longer, even if the permits' holders hang."""
        ends = [each.has_priority_until for each in self._requested if each.target_id == target_id]
        has_permit, left = False, max(ends, default=0) - time.monotonic()
        if ends and left > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    has_permit = await self._permits[target_id].acquire()
        try:
            yield
        finally:
            if has_permit:
                self._permits[target_id].release()
