"""Tells the database that this worker runs. It is a task of the event loop, so a stuck loop falls silent too."""

import asyncio
import logging
import os
import socket
import uuid
from contextlib import suppress

from inventory.base.connections import borrowed_connection
from inventory.services import workers

logger = logging.getLogger(__name__)

SIGN_OFF_SECONDS = 2


async def keep_beating(worker_id: uuid.UUID) -> None:
    """Record heartbeats until cancelled. It avoids the shared database threads, whose backlog would pass for death."""
    name = f"{os.getpid()}@{socket.gethostname()}"
    try:
        while True:
            try:
                await asyncio.to_thread(borrowed_connection()(workers.beat), worker_id, name)
            except Exception as error:
                logger.warning("The worker cannot record its heartbeat: %s", str(error).partition("\n")[0])
            await asyncio.sleep(workers.BEAT_SECONDS)
    finally:
        # If this fails, the heartbeat expires.
        with suppress(Exception):
            signing_off = asyncio.to_thread(borrowed_connection()(workers.sign_off), worker_id)
            await asyncio.wait_for(signing_off, SIGN_OFF_SECONDS)
