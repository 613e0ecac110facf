"""Ironic's provision states, and what each says of a host. A state that is not listed allows nothing."""

from inventory.models import HostState

STABLE = frozenset({"enroll", "manageable", "available", "active", "rescue", "error"})
FAILED = frozenset(
    {
        "inspect failed",
        "clean failed",
        "deploy failed",
        "adopt failed",
        "rescue failed",
        "unrescue failed",
        "service failed",
    }
)
# Ironic leaves these only when it is asked to.
SETTLED = STABLE | FAILED
# Ironic waits for the agent in these, and powers the machine off when the wait times out.
WAITING = frozenset({"inspect wait", "clean wait", "wait call-back", "rescue wait", "service wait"})
# The machine holds a deployed system, or is being given one.
IN_USE = frozenset(
    {"active", "deploying", "wait call-back", "deploy hold"}
    | {"rescue", "rescuing", "rescue wait", "rescue failed", "unrescuing", "unrescue failed"}
    | {"servicing", "service wait", "service hold", "service failed"}
)

_MEANING = {
    HostState.NEW: ("enroll", "verifying"),
    HostState.ENROLLED: ("manageable", "inspect failed", "inspecting", "inspect wait", "cleaning", "clean wait"),
    HostState.AVAILABLE: ("available", "deploying", "wait call-back"),
    HostState.PROVISIONED: (
        "active",
        "deleting",
        "rescue",
        "rescuing",
        "rescue wait",
        "unrescuing",
        "servicing",
        "service wait",
    ),
    HostState.FAILED: ("error", *(FAILED - {"inspect failed"})),
}
_HOST_STATES = {node_state: state for state, node_states in _MEANING.items() for node_state in node_states}


def waiting_states(verb: str | None) -> tuple[str, ...]:
    """Return the states in which Ironic accepts `abort` for the work that a provisioning verb has started."""
    return (f"{verb} wait",) if verb in ("service", "rescue") else ("inspect wait", "clean wait", "wait call-back")


def watched_state(node_state: str, last: str | None = None) -> str:
    """Return the state of a host that follows its node. While Ironic is at work, the last stable state stands."""
    if last and (node_state not in SETTLED or (last, node_state) == (HostState.DISCOVERED, "enroll")):
        return last
    return _HOST_STATES.get(node_state, HostState.NEW)
