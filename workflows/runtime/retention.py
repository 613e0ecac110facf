"""Applies the retention of events and of operations, for as long as the worker runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from inventory.services.operations.retention import Position, drop_old_operations
from inventory.services.retention import drop_old_events
from workflows.runtime.threads import Threads

logger = logging.getLogger(__name__)

BETWEEN_BATCHES_SECONDS = 0.2
EVENTS_IDLE_SECONDS = 600
# A pass also reads every old operation that has to stay.
OPERATIONS_IDLE_SECONDS = 6 * 3600


async def apply_retention(threads: Threads) -> None:
    async def drop_events() -> None:
        while await threads.on_database(drop_old_events):
            await asyncio.sleep(BETWEEN_BATCHES_SECONDS)

    async def drop_operations() -> None:
        position: Position | None = Position()
        while position := await threads.on_database(drop_old_operations, position):
            await asyncio.sleep(BETWEEN_BATCHES_SECONDS)

    await asyncio.gather(
        _repeat(drop_events, "events", EVENTS_IDLE_SECONDS),
        _repeat(drop_operations, "operations", OPERATIONS_IDLE_SECONDS),
    )


async def _repeat(drop: Callable[[], Awaitable[None]], records: str, idle_seconds: float) -> None:
    while True:
        try:
            await drop()
        except Exception as error:
            logger.warning("Old %s could not be dropped, which will be tried again: %r", records, error)
        await asyncio.sleep(idle_seconds)
