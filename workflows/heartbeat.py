"""Tells the database that this worker runs. It is a task of the event loop, so a stuck loop falls silent too."""

import asyncio
import logging
import os
import socket
import uuid
from contextlib import suppress

from inventory.connections import borrowed_connection
from inventory.services import heartbeats

logger = logging.getLogger(__name__)

SIGN_OFF_SECONDS = 2


async def keep_beating() -> None:
    """Until cancelled. It keeps off the shared database threads, whose backlog must not look like death."""
    worker_id, name = uuid.uuid4(), f"{os.getpid()}@{socket.gethostname()}"
    try:
        while True:
            try:
                await asyncio.to_thread(borrowed_connection()(heartbeats.beat), worker_id, name)
            except Exception as error:
                logger.warning("The worker cannot record its heartbeat: %s", str(error).partition("\n")[0])
            await asyncio.sleep(heartbeats.BEAT_SECONDS)
    finally:
        # If this fails, the heartbeat expires.
        with suppress(Exception):
            signing_off = asyncio.to_thread(borrowed_connection()(heartbeats.sign_off), worker_id)
            await asyncio.wait_for(signing_off, SIGN_OFF_SECONDS)
