"""Reads what Ironic reports of a cleaning's steps.

Ironic shows the steps on the node only while it runs them. The history entry that ends a cleaning names none, and one
that begins it is written only if no agent had to boot. So a short automated cleaning may leave no report at all.
"""

import ast
from enum import StrEnum
from typing import Any

from inventory.models import EraseMethod
from inventory.nodes.node_fields import Node

Steps = list[dict[str, str]]

METHOD_STEPS = {
    EraseMethod.FULL: "deploy.erase_devices",
    EraseMethod.METADATA: "deploy.erase_devices_metadata",
}
# The strongest first. The express step falls back to the metadata, and Ironic does not say whether it did.
_METHOD_OF_STEP = {name: method for method, name in METHOD_STEPS.items()} | {
    "deploy.erase_devices_express": EraseMethod.METADATA
}
_BEGINNING = "Starting automated cleaning with steps="


class Progress(StrEnum):
    LISTED = "listed"
    STARTED = "started"
    FINISHED = "finished"


def request_for(method: str) -> list[dict[str, str]]:
    """Return the `clean_steps` of the manual cleaning that erases by this method."""
    interface, _, step = METHOD_STEPS[EraseMethod(method)].partition(".")
    return [{"interface": interface, "step": step}]


def as_listed(steps: list[dict[str, Any]]) -> Steps:
    return [{"name": f"{step['interface']}.{step['step']}", "status": Progress.LISTED} for step in steps]


def as_finished(steps: Steps) -> Steps:
    return [step | {"status": Progress.FINISHED} for step in steps]


def shown_on(node: Node) -> Steps | None:
    """Return the steps of the cleaning under way. Between steps, the node may still hold an earlier cleaning's list."""
    internal = node["driver_internal_info"]
    index = internal.get("clean_step_index")
    if not (node.get("clean_step") and internal.get("clean_steps") and isinstance(index, int)):
        return None
    steps = as_listed(internal["clean_steps"])
    return [*as_finished(steps[:index]), steps[index] | {"status": Progress.STARTED}, *steps[index + 1 :]]


def listed_in(event: str) -> Steps | None:
    """Return the steps in the history entry that begins an automated cleaning, or None for any other entry."""
    if not event.startswith(_BEGINNING):
        return None
    try:
        return as_listed(ast.literal_eval(event.removeprefix(_BEGINNING)) or [])
    except (ValueError, SyntaxError, TypeError, KeyError):
        return None


def method_of(steps: Steps | None) -> EraseMethod | None:
    """Return the strongest method whose step has finished."""
    finished = {step["name"] for step in steps or [] if step["status"] == Progress.FINISHED}
    return next((method for name, method in _METHOD_OF_STEP.items() if name in finished), None)
