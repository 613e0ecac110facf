"""Turns a node's `fast_track` on for the length of a rescue.

Without it, Ironic powers off a rescue system that booted from virtual media as soon as that has reported in. The
earlier value is saved on the node in the same write, so that any process can put it back.
"""

from typing import Any

from inventory.nodes.node_fields import Node

_SAVED = "ironyard_fast_track"


def overriding(node: Node) -> dict[str, Any]:
    saved = node["extra"].get(_SAVED) or {"was": node["driver_info"].get("fast_track")}
    return {"driver_info/fast_track": True, f"extra/{_SAVED}": saved}


def restoring(node: Node) -> dict[str, Any]:
    saved = (node.get("extra") or {}).get(_SAVED)
    return {"driver_info/fast_track": saved.get("was"), f"extra/{_SAVED}": None} if isinstance(saved, dict) else {}
