"""Getting a node ready for an operation, and stopping one. None of this erases anything."""

from inventory import node_states
from inventory.actions import ACTIONS
from inventory.errors import OperationFailed
from inventory.models import HostState
from inventory.nodes import Node, maintenance_fields, tampering
from workflows.activities.claiming import require_running_agent
from workflows.activities.step_run import Pending, StepRun
from workflows.ironic.errors import Refused
from workflows.ironic.node_settings import capabilities, ensure_boot_port

_ABORTABLE = ("inspect wait", "clean wait", "wait call-back")
_LONG_CALLS = ("inspect", "provide", "deleted", "active", "rebuild")


def checked_node(run: StepRun) -> Node:
    """The node, if it is as the person who asked believed it to be."""
    node, action = run.node(), ACTIONS[run.operation.kind]
    if (held := maintenance_fields(node))["maintenance"]:
        raise OperationFailed(
            f"Someone put the node in maintenance in {run.ironic} ({held['maintenance_reason'] or 'no reason given'}). "
            "Turn maintenance off first.",
            code="in_maintenance",
        )
    require_no_drift(run, node, any_state=action.kind == "power")
    return node


def require_no_drift(run: StepRun, node: Node, *, any_state: bool = False) -> None:
    host, sign = run.host, tampering(node, run.host)
    if not sign and not any_state and not node_states.agrees(host.state, node["provision_state"]):
        sign = f"is {node['provision_state']}"
    if sign:
        raise OperationFailed(
            f"{host} is {host.state}, but its node in {run.ironic} {sign}. Someone changed it outside Ironyard, so "
            "nothing was sent. Put the node back, or adopt it as it is.",
            code="drift",
        )


def prepare(run: StepRun) -> str:
    node, action = checked_node(run), ACTIONS[run.operation.kind]
    if run.host.agent_only:
        require_running_agent(run, node)
    node = run.push_settings(node)
    if action.erases_disks and node["protected"]:
        raise OperationFailed(
            f"The node is protected in {run.ironic} itself ({node['protected_reason'] or 'no reason given'}). "
            "Whoever set that must lift it.",
            code="protected",
        )
    if node.get("fault"):
        # Ironic's own maintenance would refuse the work. If the fault is still there, the work reports it.
        run.client.clear_maintenance(node)
    if action.kind != "power" and node["provision_state"] in node_states.SETTLED - {"active", "error", "rescue"}:
        run.patch(node, {"properties/capabilities": capabilities(node, run.host.boot_mode)})
        ensure_boot_port(run.client, run.host, node)
    return f"The node is in {node['provision_state']}."


def make_manageable(run: StepRun, node: Node) -> Node:
    run.require_settled(node)
    if node["provision_state"] in ("available", "inspect failed", "clean failed"):
        run.client.set_provision_state(node, "manage")
        node = run.node()
    require_state(run, node, "manageable")
    return node


def make_available(run: StepRun, node: Node) -> Node:
    if node["provision_state"] != "available" and run.host.state in (HostState.AVAILABLE, HostState.FAILED):
        provide_without_cleaning(run, make_manageable(run, node))
        raise Pending()
    run.require_settled(node)
    require_state(run, node, "available")
    return run.patch(node, {"automated_clean": True})


def provide_without_cleaning(run: StepRun, node: Node) -> None:
    """With cleaning off, `provide` only changes Ironic's record."""
    if run.patch(node, {"automated_clean": False})["automated_clean"] is not False:
        raise OperationFailed(f"{run.ironic} would not turn cleaning off for the node.", code="ironic_refused")
    run.client.set_provision_state(node, "provide")


def require_state(run: StepRun, node: Node, *states: str) -> None:
    if node["provision_state"] not in states:
        raise OperationFailed(
            f"The node is in {node['provision_state']}, where '{run.step.title}' cannot start. "
            f"Mend it in {run.ironic}, or forget the host.",
            code="wrong_node_state",
        )


def abort(run: StepRun) -> str:
    """Never `deleted`, which would clean."""
    if not any(call in step.intents for step in run.operation.steps.all() for call in _LONG_CALLS):
        return "Nothing had been started."
    node = run.node()
    state = node["provision_state"]
    if state in node_states.SETTLED:
        return f"Ironic has stopped, and the node is in {state}."
    if state not in _ABORTABLE:
        raise Pending(f"The node is in {state}, which cannot be aborted.", node)
    try:
        run.client.set_provision_state(node, "abort")
    except Refused as error:
        raise Pending(f"Ironic cannot abort in {state}, and carries on. {error}", node) from None
    node = run.node()
    if node["provision_state"] == state:
        return "Ironic stops once its present step is done."
    return f"Aborted. The node is in {node['provision_state']}."
