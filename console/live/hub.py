"""The hub keeps the newest events in memory for all the websockets of one process.

Clients pull from it by their own cursors, and from the database when they have fallen behind. Nothing is queued for a
client, so a slow one costs no memory and delays nobody.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context

import psycopg
from channels.db import DatabaseSyncToAsync

from console.live.frames import Batch, read_batch
from console.problems import DATABASE_ERRORS
from inventory.base.connections import direct_connection_params
from inventory.base.locks import Channel
from inventory.events import kept_range

logger = logging.getLogger(__name__)

GATHER_SECONDS = 0.05
# For a notification that was lost, as when a connection dies without a word.
SWEEP_SECONDS = 2
RECONNECT_SECONDS = 1
MAX_RECENT_BYTES = 2 * 1024 * 1024
LISTENER_NAME = "ironyard-events"

# Its own thread, so that no replay stands in the way of live events.
_reader = ThreadPoolExecutor(1, "event-hub")


class Hub:
    def __init__(self) -> None:
        self.last = 0
        # Rises when the log goes backwards, as after a restore, which makes every cursor meaningless.
        self.generation = 0
        self.healthy = True
        self.followers = 0
        self._recent: deque[Batch] = deque()
        self._recent_bytes = 0
        self._woken = asyncio.Event()
        self._advanced = asyncio.Event()
        # An empty context, since these outlive the websocket that starts them.
        self._tasks = [asyncio.create_task(work, context=Context()) for work in (self._listen(), self._read())]

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    def batch_after(self, cursor: int) -> Batch | None:
        """Return the batch that holds the event after `cursor`, if it is still in memory."""
        return next((batch for batch in reversed(self._recent) if batch.first <= cursor + 1 <= batch.last), None)

    async def wait_for_news(self, seconds: float) -> None:
        await _wait(self._advanced, seconds)

    async def _listen(self) -> None:
        options = direct_connection_params()
        options.update(autocommit=True, application_name=LISTENER_NAME, keepalives_idle=30)
        while True:
            # The reader reports an outage, and sweeps meanwhile.
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(**options) as database:
                    await database.execute(f"LISTEN {Channel.EVENTS}")
                    self._woken.set()
                    async for _ in database.notifies():
                        self._woken.set()
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _read(self) -> None:
        started = False
        while True:
            self._woken.clear()
            try:
                await self._catch_up(from_now=not started)
                self.healthy = started = True
            except Exception as error:
                if self.healthy:
                    is_bug = not isinstance(error, DATABASE_ERRORS)
                    logger.warning("Live events are paused until the log can be read: %s", error, exc_info=is_bug)
                self.healthy = False
            await _wait(self._woken, SWEEP_SECONDS)
            await asyncio.sleep(GATHER_SECONDS)

    async def _catch_up(self, *, from_now: bool) -> None:
        _, newest = await DatabaseSyncToAsync(kept_range, thread_sensitive=False, executor=_reader)()
        if from_now or newest < self.last:
            self.generation += newest < self.last
            self._recent.clear()
            self._recent_bytes = 0
            self._advance(newest)
        read = DatabaseSyncToAsync(read_batch, thread_sensitive=False, executor=_reader)
        while self.last < newest and (batch := await read(self.last)):
            self._recent.append(batch)
            self._recent_bytes += len(batch.whole_frame)
            while self._recent_bytes > MAX_RECENT_BYTES and len(self._recent) > 1:
                self._recent_bytes -= len(self._recent.popleft().whole_frame)
            self._advance(batch.last)

    def _advance(self, last: int) -> None:
        self.last = last
        self._advanced.set()
        self._advanced.clear()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


_hubs: dict[asyncio.AbstractEventLoop, Hub] = {}


@contextmanager
def shared_hub() -> Iterator[Hub]:
    """Yield this process's hub. The first websocket starts it, and the last one stops it."""
    loop = asyncio.get_running_loop()
    hub = _hubs[loop] = _hubs.get(loop) or Hub()
    hub.followers += 1
    try:
        yield hub
    finally:
        hub.followers -= 1
        if not hub.followers:
            _hubs.pop(loop).stop()
