"""Gets a node ready for an operation, and aborts Ironic's work on it. None of this erases anything."""

from inventory.base.errors import OperationFailed
from inventory.models import HostState
from inventory.models.hosts import RESCUE_STATES
from inventory.nodes import automated_clean, node_states
from inventory.nodes.boot_modes import mode_to_ask_for
from inventory.nodes.deploy_interfaces import interface_that_cannot_clean
from inventory.nodes.instance_claims import describe_foreign_claim, other_claimant
from inventory.nodes.node_fields import Node, maintenance_fields, tampering
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.protection import protection_refuses
from inventory.policy.drift import node_agrees
from inventory.policy.refusals import overrides_maintenance, rescue_refusal
from inventory.services.hosts.bmc_credentials import password_in_doubt
from workflows.ironic.boot_capabilities import capabilities
from workflows.ironic.errors import Refused
from workflows.ironic.node_settings import PROTECTED_REASON, ensure_boot_port
from workflows.steps.agent_settings import push_agent_settings
from workflows.steps.boot_device import end_one_time_boot
from workflows.steps.discovered import require_running_agent
from workflows.steps.networking import prepare_network
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun, provision_marker


def require_expected_node(run: StepRun) -> Node:
    """Return the node, or fail if it is in maintenance or has drifted from what the person who asked saw."""
    node, action = run.node(), ACTIONS[run.operation.kind]
    held = maintenance_fields(node)
    if held["maintenance"] and not overrides_maintenance(action, run.params, held["maintenance_reason"]):
        raise OperationFailed(
            f"Someone put the node in maintenance in {run.ironic} ({held['maintenance_reason'] or 'no reason given'}). "
            "Turn maintenance off first.",
            code="in_maintenance",
        )
    require_no_drift(run, node, any_state=action.power_only)
    if node["provision_state"] in RESCUE_STATES and not action.works_in_rescue:
        refused = rescue_refusal(action, run.host)
        raise OperationFailed(refused.detail, code=refused.code)
    return node


def require_no_other_claim(run: StepRun, node: Node) -> None:
    if other_claimant(node, run.host):
        claimed = describe_foreign_claim(node["instance_uuid"])
        raise OperationFailed(f"{run.host} was left alone. {claimed}", code="drift")


def require_no_drift(run: StepRun, node: Node, *, any_state: bool = False) -> None:
    require_no_other_claim(run, node)
    host, sign = run.host, tampering(node, run.host)
    if not sign and not any_state and not node_agrees(host.state, node["provision_state"]):
        sign = f"is {node['provision_state']}"
    if sign:
        raise OperationFailed(
            f"{host} is {host.state}, but its node in {run.ironic} {sign}. Someone changed it outside Ironyard, so "
            "nothing was sent. Put the node back, or adopt it as it is.",
            code="drift",
        )


def require_cleaning_interface(run: StepRun, node: Node) -> None:
    if run.params.get("erase", True) and (interface := interface_that_cannot_clean(node)):
        raise OperationFailed(
            f"The node's deploy interface is {interface}, which erases nothing. Give it the direct interface in "
            f'{run.ironic}, or ask with "erase": false.',
            code="preflight_failed",
        )


def may_unprotect(run: StepRun, node: Node) -> bool:
    """Return whether the node has only the protection that its cluster gave it, which its update may lift."""
    is_ours = node["protected"] and node["protected_reason"] == PROTECTED_REASON
    return bool(is_ours and run.host.protected and not protection_refuses(run.host, run.operation.plan))


@runs_step("prepare")
def prepare(run: StepRun) -> str:
    if password_in_doubt(run.host):
        raise Pending("A change of the BMC's password has yet to be settled.", seconds=run.timings.bmc_retry)
    node, action = require_expected_node(run), ACTIONS[run.operation.kind]
    if action.cleans:
        require_cleaning_interface(run, node)
    if run.host.agent_only:
        require_running_agent(run, node)
    node = run.push_settings(node)
    if action.erases(run.operation.plan) and node["protected"] and not may_unprotect(run, node):
        raise OperationFailed(
            f"The node is protected in {run.ironic} itself ({node['protected_reason'] or 'no reason given'}). "
            "Whoever set that must lift it.",
            code="protected",
        )
    if action.boots_agent:
        node = push_agent_settings(run, node)
    if node.get("fault"):
        # Ironic's own maintenance would refuse the work. If the fault is still there, the work reports it.
        run.client.clear_maintenance(node)
    node, of_network = prepare_network(run, node)
    if action.boots_agent and node["provision_state"] in node_states.SETTLED - node_states.IN_USE - {"error"}:
        run.patch(node, {"properties/capabilities": capabilities(node, mode_to_ask_for(run.host))})
        ensure_boot_port(run.client, run.host, node)
    said = (f"The node is in {node['provision_state']}.", of_network, end_one_time_boot(run, node))
    return " ".join(filter(None, said))


def make_manageable(run: StepRun, node: Node) -> Node:
    run.require_settled(node)
    if node["provision_state"] in ("available", "inspect failed", "clean failed"):
        run.client.set_provision_state(node, "manage")
        node = run.node()
        # Ironic takes `manage` for a node that someone has claimed just now.
        require_no_other_claim(run, node)
    require_state(run, node, "manageable")
    return node


def make_available(run: StepRun, node: Node) -> Node:
    if node["provision_state"] != "available" and run.host.state in (HostState.AVAILABLE, HostState.FAILED):
        provide_without_cleaning(run, make_manageable(run, node))
        raise Pending()
    run.require_settled(node)
    require_state(run, node, "available")
    return run.patch(node, automated_clean.restoring(node))


def require_not_retired(run: StepRun, node: Node) -> None:
    if node.get("retired"):
        raise OperationFailed(
            f"The node is retired in {run.ironic} ({node['retired_reason'] or 'no reason given'}), so Ironic will not "
            "make it available. Unset `retired` there, or forget the host.",
            code="node_retired",
        )


def override_cleaning(run: StepRun, node: Node, cleans: bool) -> Node:
    """Set `automated_clean`, which outranks the Ironic's own setting. The caller puts it back once Ironic has acted."""
    node = run.patch(node, automated_clean.overriding(node, cleans))
    if node["automated_clean"] is not cleans:
        raise OperationFailed(f"{run.ironic} would not set cleaning for the node.", code="ironic_refused")
    return node


def provide_without_cleaning(run: StepRun, node: Node) -> None:
    """Make the node available. With cleaning off, `provide` only changes Ironic's record."""
    require_not_retired(run, node)
    run.client.set_provision_state(override_cleaning(run, node, False), "provide")


def require_state(run: StepRun, node: Node, *states: str) -> None:
    if node["provision_state"] not in states:
        raise OperationFailed(
            f"The node is in {node['provision_state']}, where '{run.step.title}' cannot start. "
            f"Fix it in {run.ironic}, or forget the host.",
            code="wrong_node_state",
        )


@runs_step("abort")
def abort(run: StepRun) -> str:
    """Stop the work that the operation's intents record, or else wait for its end. `deleted` would clean."""
    intents = [intent for step in run.operation.steps.all() for intent in step.intents.values()]
    if not intents:
        return "Nothing had been started."
    node = run.node()
    state = node["provision_state"]
    for intent in intents:
        if not intent["accepted"] and intent["marker"] == provision_marker(node):
            run.wait_while_call_may_act(node, intent)
    if state in node_states.SETTLED:
        return f"Ironic has stopped, and the node is in {state}."
    # Only the latest call can still be at work. An intent stored by an earlier release does not say where to abort.
    latest = max(intents, key=lambda intent: intent["at"])
    if state not in latest.get("abort_in", node_states.waiting_states(None)):
        raise Pending(f"The node is in {state}, which cannot be aborted.", node)
    try:
        run.client.set_provision_state(node, "abort")
    except Refused as error:
        raise Pending(f"Ironic cannot abort in {state}, and carries on. {error}", node) from None
    node = run.node()
    if node["provision_state"] == state:
        return "Ironic stops once its present step is done."
    return f"Aborted. The node is in {node['provision_state']}."
