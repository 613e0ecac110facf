"""Settles the changes of credentials whose operations have ended, as after a failover or a forget."""

import asyncio
import logging
from contextlib import suppress

from inventory.base.connections import borrowed_connection, isolated
from inventory.policy.restore_pause import is_paused
from inventory.services.hosts.bmc_credentials import abandoned_changes
from workflows.bmc.credentials import NeitherHolds, Unsettled, settle
from workflows.runtime.timings import Timings

logger = logging.getLogger(__name__)


def settle_abandoned(timings: Timings) -> None:
    changes = list(abandoned_changes().exclude(next_check_at=None).order_by("next_check_at"))
    for change in [] if not changes or is_paused() else changes:
        with isolated(f"The {change}"), suppress(Unsettled, NeitherHolds):
            settle(change, timings)


async def keep_settling(timings: Timings) -> None:
    while True:
        await asyncio.sleep(timings.abandoned_change_poll)
        try:
            await asyncio.to_thread(borrowed_connection()(settle_abandoned), timings)
        except Exception as error:
            logger.warning("Changes of BMC credentials could not be settled, which will be tried again: %r", error)
