"""Nodes as they were read or written a moment ago, so that steps in a row need not each ask Ironic again."""

import time

from inventory.nodes import Node

FRESH_SECONDS = 2


class Readings:
    def __init__(self) -> None:
        # By Ironic and UUID. None says that the Ironic has no such node.
        self._nodes: dict[tuple[int, str], tuple[Node | None, float]] = {}

    def keep(self, ironic_id: int, uuid: str, node: Node | None) -> None:
        self._nodes[ironic_id, uuid] = node, time.monotonic()

    def recall(self, ironic_id: int, uuid: str) -> Node | None:
        """KeyError unless the reading is fresh."""
        node, read_at = self._nodes[ironic_id, uuid]
        if time.monotonic() - read_at > FRESH_SECONDS:
            raise KeyError(uuid)
        return node

    def forget(self, ironic_id: int) -> None:
        self._nodes = {key: reading for key, reading in self._nodes.items() if key[0] != ironic_id}
