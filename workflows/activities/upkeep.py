"""Power and maintenance."""

from inventory.errors import OperationFailed
from inventory.nodes import maintenance_fields
from workflows.activities.readiness import checked_node
from workflows.activities.step_run import Pending, StepRun

# For each action: what to ask of Ironic, and the state that it must end in.
_POWER = {
    "on": ("power on", "power on"),
    "off": ("power off", "power off"),
    "soft_off": ("soft power off", "power off"),
    "reboot": ("rebooting", "power on"),
}


def power(run: StepRun) -> str:
    action = run.params["action"]
    target, goal = _POWER[action]
    node = run.node() if run.sent(action) else checked_node(run)
    if node["target_power_state"]:
        raise Pending(f"Ironic is changing to {node['target_power_state']}.", node)
    marker = node["driver_internal_info"].get("last_power_state_change")
    run.send_once(action, marker, lambda: run.client.set_power_state(node, target), repeatable=action != "reboot")
    if node["last_error"] or node["power_state"] != goal:
        raise OperationFailed(
            f"The power action '{action}' failed. {run.ironics_words(node)} Check the BMC, then retry.",
            code="power_failed",
        )
    return f"The BMC reports {goal}."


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
