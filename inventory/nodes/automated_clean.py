"""Overrides a node's `automated_clean` for one call, and restores it.

The setting belongs to the node's owner, and null follows the Ironic's own, which its API does not show. The write that
overrides it also notes the earlier value in the node's `extra`, so any process can put it back.
"""

from typing import Any

from inventory.nodes.node_fields import Node

OVERRIDE = "ironyard_automated_clean"


def override_of(node: Node) -> bool | None:
    """Return the value that Ironyard has set for a call, unless someone has changed it since."""
    note = (node.get("extra") or {}).get(OVERRIDE)
    return note["set"] if isinstance(note, dict) and note.get("set", "") == node["automated_clean"] else None


def own_setting(node: Node) -> bool | None:
    return node.get("automated_clean") if override_of(node) is None else node["extra"][OVERRIDE].get("was")


def overriding(node: Node, cleans: bool) -> dict[str, Any]:
    """Return the values that turn cleaning on or off, and that note what was there."""
    was = own_setting(node)
    return {"automated_clean": cleans, f"extra/{OVERRIDE}": None if was is cleans else {"was": was, "set": cleans}}


def restoring(node: Node) -> dict[str, Any]:
    """Return the values that end an override.

    One that turned cleaning off must stay for as long as the call that it was made for may still reach Ironic.
    """
    if OVERRIDE not in (node.get("extra") or {}):
        return {}
    return {"automated_clean": own_setting(node), f"extra/{OVERRIDE}": None}


def without_override(node: Node) -> Node:
    if not restoring(node):
        return node
    extra = {key: value for key, value in node["extra"].items() if key != OVERRIDE}
    return node | {"automated_clean": own_setting(node), "extra": extra}
