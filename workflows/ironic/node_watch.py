"""Waits for nodes to change. All who wait on one Ironic share one polling loop, and hold no thread."""

import asyncio
import contextvars
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from inventory.models import Ironic
from inventory.nodes import node_states
from inventory.nodes.node_fields import Node
from workflows.ironic.client import IronicClient, read_together
from workflows.ironic.errors import IronicError
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Timings

logger = logging.getLogger(__name__)

WATCHED_FIELDS = ("provision_state", "provision_updated_at", "power_state", "target_power_state", "maintenance")
# The pause is this multiple of what the last poll took, so that a busy Ironic is asked less often.
PAUSE_PER_SECOND_OF_POLLING = 3
# One node costs Ironic about as much to fetch alone as this many do in a listing.
NODES_PER_FETCH = 20


@dataclass(eq=False)
class _Waiter:
    ironic: Ironic
    node: Node
    changed: asyncio.Event
    hears_of_progress_at: float

    def should_wake(self, now: Node | None) -> bool:
        if now is None:
            return True
        is_due = now["provision_state"] in node_states.SETTLED or time.monotonic() >= self.hears_of_progress_at
        return is_due and any(now.get(field) != self.node[field] for field in WATCHED_FIELDS if field in self.node)


class NodeWatch:
    def __init__(self, threads: Threads, timings: Timings) -> None:
        self._threads, self._timings = threads, timings
        self._waiters: dict[int, list[_Waiter]] = {}
        self._loops: dict[int, asyncio.Task[None]] = {}
        self._sizes: dict[int, int] = {}

    @contextmanager
    def watching(self, ironic: Ironic, node: Node, changed: asyncio.Event, *, for_its_end: bool) -> Iterator[None]:
        """Sets `changed` when the node differs from this reading of it, which may be a part of one."""
        waiter = _Waiter(ironic, node, changed, time.monotonic() + self._timings.node_progress * for_its_end)
        waiters = self._waiters.setdefault(ironic.pk, [])
        waiters.append(waiter)
        if ironic.pk not in self._loops or self._loops[ironic.pk].done():
            # It serves every operation, so it must not log as the first one.
            self._loops[ironic.pk] = asyncio.create_task(self._watch(waiters), context=contextvars.Context())
        try:
            yield
        finally:
            waiters.remove(waiter)

    async def _watch(self, waiters: list[_Waiter]) -> None:
        took = 0.0
        while waiters:
            pause = max(self._timings.node_poll, took * PAUSE_PER_SECOND_OF_POLLING)
            await asyncio.sleep(min(pause, self._timings.longest_node_poll))
            if not (asked := list(waiters)):
                return
            ironic, began = asked[-1].ironic, time.monotonic()
            try:
                nodes = await self._threads.on_ironic(ironic.pk, self._read, ironic, [each.node for each in asked])
            except IronicError as error:
                # Each step meets the error itself when its wait times out.
                logger.debug("Cannot watch %s: %s", ironic, error)
                took = self._timings.longest_node_poll
                continue
            took = time.monotonic() - began
            for waiter in asked:
                if waiter.should_wake(nodes.get(waiter.node["uuid"])):
                    waiter.changed.set()

    def _read(self, ironic: Ironic, awaited: list[Node]) -> dict[str, Node | None]:
        """Read the awaited nodes, by UUID. A node that is missing from the result has changed."""
        client, fields = IronicClient(ironic), ("uuid", *WATCHED_FIELDS)
        # Few nodes are in a passing state at a time, however many the Ironic has.
        passing = {node["provision_state"] for node in awaited} - node_states.SETTLED
        others = [node["uuid"] for node in awaited if node["provision_state"] not in passing]
        if (len(passing) + len(others)) * NODES_PER_FETCH > self._sizes.get(ironic.pk, 0):
            nodes = client.nodes(fields)
            self._sizes[ironic.pk] = len(nodes)
            return dict(nodes)
        parts = read_together(
            lambda: {uuid: client.find_node(uuid) for uuid in others},
            *(partial(client.nodes, fields, provision_state=state) for state in passing),
        )
        return {uuid: node for part in parts for uuid, node in part.items()}
