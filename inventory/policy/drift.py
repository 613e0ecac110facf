"""Says which states of a node need no explanation, given its host's state."""

from inventory.models import HostState
from inventory.nodes import node_states
from inventory.policy.actions import ACTIONS

_AT_REST: dict[str, str] = {
    HostState.ENROLLED: "manageable",
    HostState.AVAILABLE: "available",
    HostState.PROVISIONED: "active",
}


def node_agrees(state: str, node_state: str) -> bool:
    """Return whether the node is at rest, or where an operation may leave it. A failed host's may be anywhere."""
    if _AT_REST.get(state, node_state) == node_state:
        return True
    # A kind may serve both running and free hosts, and what it leaves on one is drift on the other.
    if (node_state in node_states.IN_USE) != (state == HostState.PROVISIONED):
        return False
    return any(state in action.allowed_from and node_state in action.leaves_node_in for action in ACTIONS.values())
