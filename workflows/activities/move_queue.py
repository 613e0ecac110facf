"""Orders the polls of the moves that a failover or a recovery makes to one Ironic.

The oldest move goes first. Moves that took equal shares would all end together, and a host that a request waits for
would wait that long for a slot.
"""

import asyncio
import heapq
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count

from workflows.runtime.threads import THREADS_PER_IRONIC
from workflows.runtime.timings import Clock

THREADS_WHILE_YIELDING = 1
# A token bucket limits the yielding, so that no stream of requests can hold a failover up.
YIELDING_BURST_SECONDS = 30
YIELDING_SHARE = 0.1
# The yielding also ends if nobody renews it for this long.
YIELDING_LEASE_SECONDS: float = 3
# A poll is overtaken only by those that come at most this much later, so that old moves that hang starve no other.
LONGEST_LEAD_SECONDS = 30


class MoveQueue:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals, self._running = count(), 0
        self._yields, self._seconds_left, self._counted_at = False, float(YIELDING_BURST_SECONDS), clock.now()
        self._lease: asyncio.TimerHandle | None = None

    def set_yielding(self, wanted: bool) -> None:
        before, self._counted_at = self._counted_at, self._clock.now()
        gained = (self._counted_at - before) * (YIELDING_SHARE - self._yields)
        self._seconds_left = min(self._seconds_left + gained, YIELDING_BURST_SECONDS)
        self._yields = wanted and self._seconds_left > 0
        if self._lease:
            self._lease.cancel()
        if self._yields:
            self._lease = asyncio.get_running_loop().call_later(YIELDING_LEASE_SECONDS, self.set_yielding, False)
        self._admit()

    @asynccontextmanager
    async def admitted(self, age: float) -> AsyncIterator[None]:
        """Enclose a poll of a move that started so many seconds ago."""
        loop = asyncio.get_running_loop()
        admission, rank = loop.create_future(), self._clock.now() - min(age, LONGEST_LEAD_SECONDS)
        heapq.heappush(self._waiting, (rank, next(self._arrivals), admission))
        self._admit()
        try:
            await admission
            yield
        finally:
            if not admission.cancelled():
                self._running -= 1
                # A move that goes on to its next step must be back in the queue before its place is given away.
                loop.call_soon(self._admit)

    def _admit(self) -> None:
        while self._waiting and self._running < (THREADS_WHILE_YIELDING if self._yields else THREADS_PER_IRONIC):
            if not (admission := heapq.heappop(self._waiting)[-1]).cancelled():
                admission.set_result(None)
                self._running += 1
