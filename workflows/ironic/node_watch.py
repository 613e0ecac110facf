"""Waiting for nodes to change. All who wait on one Ironic share one loop, and hold no thread."""

import asyncio
import contextvars
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from inventory.models import Ironic
from inventory.nodes import Node
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import IronicError
from workflows.threads import Threads

logger = logging.getLogger(__name__)

WATCHED_FIELDS = ("provision_state", "provision_updated_at", "power_state", "target_power_state", "maintenance")
# Between these two, the pause is a multiple of what the last look took, so that a busy Ironic is asked less often.
LOOK_SECONDS = 0.2
LONGEST_LOOK_SECONDS = 1.0
PAUSE_PER_SECOND_OF_LOOKING = 5
# One node costs Ironic about as much to fetch alone as this many do in a listing.
NODES_PER_FETCH = 20


def signature(node: Node | None) -> tuple[Any, ...] | None:
    return tuple(node.get(field) for field in WATCHED_FIELDS) if node else None


@dataclass(eq=False)
class _Waiter:
    ironic: Ironic
    node: Node
    changed: asyncio.Event


class NodeWatch:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._waiters: dict[int, list[_Waiter]] = {}
        self._loops: dict[int, asyncio.Task[None]] = {}
        self._sizes: dict[int, int] = {}

    async def wait_for_change(self, ironic: Ironic, node: Node, timeout: float) -> None:
        """Return when the node differs from this reading of it, or after `timeout`."""
        waiter = _Waiter(ironic, node, asyncio.Event())
        waiters = self._waiters.setdefault(ironic.pk, [])
        waiters.append(waiter)
        if ironic.pk not in self._loops or self._loops[ironic.pk].done():
            # It serves every operation, so it must not log as the first one.
            self._loops[ironic.pk] = asyncio.create_task(self._watch(waiters), context=contextvars.Context())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(waiter.changed.wait(), timeout)
        finally:
            waiters.remove(waiter)

    async def _watch(self, waiters: list[_Waiter]) -> None:
        took = 0.0
        while waiters:
            await asyncio.sleep(min(max(LOOK_SECONDS, took * PAUSE_PER_SECOND_OF_LOOKING), LONGEST_LOOK_SECONDS))
            if not (asked := list(waiters)):
                return
            ironic, began = asked[-1].ironic, time.monotonic()
            try:
                nodes = await self._threads.on_ironic(ironic.pk, self._read, ironic, [w.node["uuid"] for w in asked])
            except IronicError as error:
                # Each step meets the error itself when its wait times out.
                logger.debug("Cannot watch %s: %s", ironic, error)
                took = LONGEST_LOOK_SECONDS
                continue
            took = time.monotonic() - began
            for waiter in asked:
                if signature(nodes.get(waiter.node["uuid"])) != signature(waiter.node):
                    waiter.changed.set()

    def _read(self, ironic: Ironic, uuids: list[str]) -> dict[str, Node | None]:
        client = IronicClient(ironic)
        if len(uuids) * NODES_PER_FETCH < self._sizes.get(ironic.pk, 0):
            return {uuid: client.find_node(uuid) for uuid in uuids}
        nodes = client.nodes(("uuid", *WATCHED_FIELDS))
        self._sizes[ironic.pk] = len(nodes)
        return dict(nodes)
