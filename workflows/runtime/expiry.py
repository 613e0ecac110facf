"""Expires allocations, for as long as the worker runs."""

import asyncio
import logging

from inventory.services.capacity.allocations import expire_allocations
from workflows.runtime.threads import Threads

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 5


async def keep_expiring(threads: Threads) -> None:
    while True:
        try:
            await threads.on_database(expire_allocations)
        except Exception as error:
            logger.warning("Allocations could not be expired, which will be tried again: %r", error)
        await asyncio.sleep(INTERVAL_SECONDS)
