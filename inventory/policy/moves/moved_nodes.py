"""After a restore, this finds where a host's node has gone since the backup, and what that forbids."""

from inventory.base.errors import Conflict
from inventory.models import Drift, DriftKind, Host, HostState, Ironic, drift_of
from inventory.nodes import node_states
from inventory.nodes.node_fields import CHANGING_DRIVER, CHANGING_PASSWORD, HELD, MOVING
from inventory.policy.actions import ACTIONS
from inventory.policy.restore_pause import uncompared_ironics


def newer_nodes(host: Host) -> list[Drift]:
    """Returns the drift of each node that was stamped for this host after the backup, the oldest first."""
    found = [drift for drift in drift_of(host) if drift.newer_node and drift.newer_node["epoch"] > host.epoch]
    return sorted(found, key=lambda drift: drift.newer_node["epoch"])


def _own_maintenance(drift: Drift) -> str:
    fields = drift.newer_node["fields"]
    reason = fields["maintenance_reason"]
    # A copy is created in maintenance, and gets its reason only after its ports.
    if fields["maintenance"] and not reason and fields["node_state"] == "enroll":
        return MOVING
    return reason if reason.startswith("Ironyard:") and reason not in (HELD, CHANGING_DRIVER, CHANGING_PASSWORD) else ""


def present_node(host: Host) -> Drift | None:
    """Returns the drift of the newer node that runs the machine now. A copy that never took over is not one."""
    if not (newer := newer_nodes(host)):
        return None
    if in_charge := [drift for drift in newer if not _own_maintenance(drift)]:
        return in_charge[-1]
    # A move deletes its source only once the copy has taken over. Of two nodes in a move, the older is the source.
    moving = [drift for drift in newer if _own_maintenance(drift) == MOVING]
    replaced = any(drift.ironic_id == host.ironic_id for drift in newer)
    left = replaced or any(drift.kind == DriftKind.MISSING for drift in drift_of(host))
    if not moving or not (left or host.ironic_id is None):
        return None
    state = moving[0].newer_node["fields"]["node_state"]
    is_whole = state == "active" or (not host.running and state in ("manageable", "available"))
    return moving[0] if is_whole else None


def acceptance_refusal(host: Host) -> Conflict | None:
    """Says why the record cannot follow its node now."""
    if not host.managed or not (drift := present_node(host)):
        return Conflict(f"No Ironic is known to have a newer node of {host}.", code="wrong_state")
    if host.operation_id:
        return Conflict(f"{host} has an open operation. Cancel it first.", code="operation_open")
    if drift.ironic.stale:
        return Conflict(f"{drift.ironic} does not answer now. Wait until it does.", code="ironic_unavailable")
    if host.bmc and (named := drift.newer_node["bmc"]) not in (None, host.bmc.identity):
        return Conflict(
            f"The node names the BMC {named}, and the record names {host.bmc.identity}. Correct whichever is wrong.",
            code="bmc_differs",
        )
    return None


def second_node_refusal(kind: str, host: Host) -> Conflict | None:
    """Refuses to work from a record whose node has moved, or to build a second node for its machine."""
    action = ACTIONS[kind]
    drift = None if action.removes_subject else present_node(host)
    if drift and not (action.adopts and drift.ironic_id == host.ironic_id):
        return Conflict(
            f"{host} was moved after the backup, and is in {drift.ironic} now. Accept that in the restore's report.",
            code="moved",
        )
    if not action.rebuilds_in_place:
        return None
    for drift in drift_of(host):
        if drift.kind == DriftKind.DUPLICATE and drift.ironic_id != host.ironic_id:
            detail = f"{drift.ironic} has a node for this machine, and two Ironics must not act on it."
            return Conflict(f"{detail} Find out which is in use first.", code="duplicate")
    silent = Ironic.objects.filter(pk__in=uncompared_ironics() - {host.ironic_id}).order_by("name")
    if names := " or ".join(silent.values_list("name", flat=True)):
        return Conflict(
            f"It may have moved to {names} after the backup. Wait for an answer from there, or remove an Ironic that "
            "is stopped for good.",
            code="report_incomplete",
        )
    return None


def runs_though_failed(host: Host) -> bool:
    return host.state == HostState.FAILED and host.node_state in node_states.IN_USE
