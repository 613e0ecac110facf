"""Finds what an interrupted operation has left on a node that is safe to remove at any time."""

from typing import Any

from inventory.models import HostState
from inventory.nodes import automated_clean, fast_track, node_states
from inventory.nodes.instance_claims import releasing
from inventory.nodes.node_fields import Node

HOLDS_NO_INSTANCE = ("manageable", "available")


def leftovers(node: Node, host_id: object, host_state: str) -> dict[str, Any]:
    """Return the node values that remove the leftovers.

    A failed host keeps its claim, since a deployment may yet reach Ironic. For the same reason cleaning is never turned
    back on here.
    """
    state = node["provision_state"]
    if state not in node_states.SETTLED:
        return {}
    is_free = state in HOLDS_NO_INSTANCE and host_state in (HostState.ENROLLED, HostState.AVAILABLE)
    claim = releasing(node, host_id) if is_free else {}
    cleaning = {} if automated_clean.override_of(node) is False else automated_clean.restoring(node)
    return claim | cleaning | fast_track.restoring(node)
