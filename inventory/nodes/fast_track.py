"""Turns a node's `fast_track` on for the length of a rescue, and off for some rebuilds.

Without it, Ironic powers off a rescue system that booted from virtual media as soon as that has reported in. The
earlier value is saved on the node in the same write, so that any process can put it back.
"""

from typing import Any

from inventory.nodes.node_fields import Node

_SAVED = "ironyard_fast_track"


def overriding(node: Node, enabled: bool = True) -> dict[str, Any]:
    saved = node["extra"].get(_SAVED) or {"was": node["driver_info"].get("fast_track")}
    return {"driver_info/fast_track": enabled, f"extra/{_SAVED}": saved}


def remembers_agent(node: Node) -> bool:
    """Return whether Ironic may take a running system for the agent that deployed it.

    With `fast_track` it keeps that agent's address, and for some minutes sends a rebuild there without a reboot.
    """
    return node["provision_state"] == "active" and bool((node.get("driver_internal_info") or {}).get("agent_url"))


def restoring(node: Node) -> dict[str, Any]:
    saved = (node.get("extra") or {}).get(_SAVED)
    return {"driver_info/fast_track": saved.get("was"), f"extra/{_SAVED}": None} if isinstance(saved, dict) else {}
