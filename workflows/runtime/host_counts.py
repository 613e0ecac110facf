"""Keeps the counts of hosts up with their changes, for as long as the worker runs."""

import asyncio
import logging

from inventory.services.hosts.counting import BATCH_SIZE, count_changed_hosts
from workflows.runtime.threads import Threads

logger = logging.getLogger(__name__)

# Pages are exact however far the counts are behind. They only take longer.
INTERVAL_SECONDS = 5
BETWEEN_BATCHES_SECONDS = 0.2


async def keep_counting(threads: Threads) -> None:
    while True:
        await asyncio.sleep(INTERVAL_SECONDS)
        try:
            while await threads.on_database(count_changed_hosts) == BATCH_SIZE:
                await asyncio.sleep(BETWEEN_BATCHES_SECONDS)
        except Exception as error:
            logger.warning("The changed hosts could not be counted, which will be tried again: %r", error)
