"""The steps that change a machine's power, and a node's maintenance."""

from collections.abc import Callable

from inventory.base.errors import OperationFailed
from inventory.nodes.node_fields import Node, maintenance_fields
from inventory.policy.bmc_advice import ipmi_advice
from workflows.steps.prepare import require_expected_node
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

# For each action: what to ask of Ironic, and the state that it must end in.
_POWER = {
    "on": ("power on", "power on"),
    "off": ("power off", "power off"),
    "soft_off": ("soft power off", "power off"),
    "reboot": ("rebooting", "power on"),
}


@runs_step("power")
def power(run: StepRun) -> str:
    return change_power(run, run.params["action"])


def change_power(run: StepRun, action: str, checked_node: Callable[[StepRun], Node] = require_expected_node) -> str:
    target, goal = _POWER[action]
    node = run.node() if run.sent(action) else checked_node(run)
    if node["target_power_state"]:
        raise Pending(f"Ironic is changing to {node['target_power_state']}.", node)
    marker = node["driver_internal_info"].get("last_power_state_change")
    run.send_once(
        node,
        action,
        marker,
        lambda: run.client.set_power_state(node, target),
        erases=False,
        repeatable=action != "reboot",
    )
    if node["last_error"] or node["power_state"] != goal:
        advice = ipmi_advice(run.host) or "Check the BMC, then retry."
        raise OperationFailed(
            f"The power action '{action}' failed. {run.quote_ironic(node)} {advice}",
            code="power_failed",
        )
    return f"The BMC reports {goal}."


@runs_step("set_maintenance")
def set_maintenance(run: StepRun) -> str:
    on = run.params["on"]
    wanted = {"maintenance": on, "maintenance_reason": run.params.get("reason", "") if on else ""}
    if run.host.ironic_id:
        node = run.node()
        if on and maintenance_fields(node) != wanted:
            run.client.set_maintenance(node, wanted["maintenance_reason"])
        elif not on and node["maintenance"]:
            run.client.clear_maintenance(node)
        run.observed["fault"] = None
    run.observed |= wanted
    return f"Maintenance is {'on' if on else 'off'}."
