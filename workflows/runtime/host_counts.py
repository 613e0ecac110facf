"""Keeps the counts of hosts up with their changes, for as long as the worker runs."""

import asyncio
import logging

from inventory.services.hosts.counting import BATCH_SIZE, count_changed_hosts
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Timings

logger = logging.getLogger(__name__)

BETWEEN_BATCHES_SECONDS = 0.2


async def keep_counting(threads: Threads, timings: Timings) -> None:
    while True:
        await asyncio.sleep(timings.host_count)
        try:
            while await threads.on_database(count_changed_hosts) == BATCH_SIZE:
                await asyncio.sleep(BETWEEN_BATCHES_SECONDS)
        except Exception as error:
            logger.warning("The changed hosts could not be counted, which will be tried again: %r", error)
