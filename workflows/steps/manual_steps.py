"""Sends Ironic's clean steps to a free node, or its service steps to a running one, at most once."""

import time
from datetime import datetime
from typing import Any

from inventory.base.errors import OperationFailed
from inventory.models import HostState
from inventory.nodes.node_fields import Node
from workflows.ironic.client import Json
from workflows.steps.prepare import make_available, make_manageable, require_expected_node, require_state
from workflows.steps.step_run import Pending, StepRun, provision_marker

# Ironic would also write an image or delete RAID volumes under a running system, whether or not it is protected.
SERVICE_STEPS = {("firmware", "update"), ("bios", "apply_configuration"), ("power", "power_on")}


def ironic_step(interface: str, step: str, **arguments: object) -> Json:
    return {"interface": interface, "step": step, "args": arguments}


def wanted_by(run: StepRun) -> Json:
    return run.operation.plan.get("wanted", {})


def has_sent_steps(run: StepRun) -> bool:
    return bool(run.sent("clean", "service"))


def settled_node(run: StepRun) -> Node:
    node = require_expected_node(run)
    run.require_settled(node)
    return node


def ready_for_steps(run: StepRun, node: Node) -> Node:
    if not run.host.running:
        return make_manageable(run, node)
    require_state(run, node, "active")
    return node


def send_steps(
    run: StepRun, node: Node, steps: list[Json], *, erases: bool = False, abortable: bool = False, **options: Any
) -> None:
    """Send the steps and raise `Pending`. From then on `has_sent_steps` holds, and the caller uses `await_steps`."""
    verb, goal = ("service", "active") if run.host.running else ("clean", "manageable")
    if run.host.running and (erases or {(step["interface"], step["step"]) for step in steps} - SERVICE_STEPS):
        raise OperationFailed(f"{run.host} runs a system, so '{run.step.title}' was not sent.", code="wrong_state")
    _wait_for_next_second(run, node)
    options[f"{verb}_steps"] = steps
    run.transition(node, verb, goal, erases=erases, abortable=abortable, **options)


def _wait_for_next_second(run: StepRun, node: Node) -> None:
    """Wait until a call must change the node's marker.

    The work ends in the state that it began in, so only the time shows it, and MariaDB keeps whole seconds.
    """
    changed_at = node["provision_updated_at"]
    if changed_at and not datetime.fromisoformat(changed_at).microsecond:
        waited = time.monotonic() - run.once(f"seen {provision_marker(node)}", time.monotonic)
        if waited < 1.5:
            raise Pending(seconds=1.5 - waited)


def await_steps(run: StepRun) -> Node:
    """Return the node once the steps that were sent have succeeded."""
    verb = run.sent("clean", "service") or ""
    intent = run.step.intents[verb]
    node = run.node()
    # If Ironic proves not to have taken the call, this drops the intent and raises, and the step decides afresh.
    run.transition(node, verb, "active" if verb == "service" else "manageable", erases=intent["erases"])
    return node


def return_to_state(run: StepRun, node: Node) -> Node:
    """Power a free machine off if Ironic's steps have left it on, and give its node the host's state, with no cleaning.

    A failed host becomes enrolled.
    """
    if run.host.running:
        return node
    if node["target_power_state"]:
        raise Pending(node=node)
    worked = any("clean" in step.intents for step in run.operation.timeline if step.name != "read_configuration")
    if run.sent("off") or (worked and node["power_state"] == "power on"):
        # With no agent, Ironic leaves the machine in whatever its disk has booted.
        marker = node["driver_internal_info"].get("last_power_state_change")
        run.send_once(
            node, "off", marker, lambda: run.client.set_power_state(node, "power off"), erases=False, repeatable=True
        )
    if run.host.state == HostState.AVAILABLE:
        return make_available(run, node)
    node = make_manageable(run, node)
    run.observed["state"] = HostState.ENROLLED
    return node
