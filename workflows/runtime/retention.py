"""Applies the audit log's retention, for as long as the worker runs."""

import asyncio
import logging

from inventory.services.retention import drop_old_events
from workflows.runtime.threads import Threads

logger = logging.getLogger(__name__)

BETWEEN_BATCHES_SECONDS = 0.2
IDLE_SECONDS = 600


async def apply_retention(threads: Threads) -> None:
    while True:
        try:
            while await threads.on_database(drop_old_events):
                await asyncio.sleep(BETWEEN_BATCHES_SECONDS)
        except Exception as error:
            logger.warning("Old events could not be dropped, which will be tried again: %r", error)
        await asyncio.sleep(IDLE_SECONDS)
