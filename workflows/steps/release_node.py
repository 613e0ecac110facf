"""Steps that take Ironyard's claim and its cleaning override off a node. They never wait for an Ironic that is down."""

from typing import Any

from inventory.nodes import automated_clean, node_states
from inventory.nodes.instance_claims import releasing
from inventory.nodes.leftovers import HOLDS_NO_INSTANCE
from inventory.nodes.node_fields import Node, is_stamped
from workflows.ironic.client import changes
from workflows.ironic.errors import Refused, Unavailable
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun


@runs_step("release_node")
def release_node(run: StepRun) -> str:
    """Undo what `set_image` and `erase` did to prepare their call. The observer does what cannot be done now."""
    later = f"That is done when {run.ironic} allows."
    try:
        node = None if run.ironic.stale else run.client.find_node(str(run.host.node_uuid))
        if node is None or not is_stamped(node, run.host.pk, run.host.epoch):
            return later
        spared = automated_clean.override_of(node) is False
        if spared and node["provision_state"] == "cleaning":
            # With cleaning off, a node only passes through this state.
            raise Pending()
        if node["provision_state"] not in node_states.SETTLED:
            return later
        stays_off = spared and _may_yet_be_cleaned(run, node)
        wanted = _unused_claim(run, node) | ({} if stays_off else automated_clean.restoring(node))
        if changes(node, wanted):
            run.patch(node, wanted)
    except (Refused, Unavailable) as error:
        return f"{later} {error}"
    return "Cleaning stays off for the node, since a call that must not clean it may yet arrive." if stays_off else ""


def _unused_claim(run: StepRun, node: Node) -> dict[str, Any]:
    began = any(step.intents for step in run.operation.timeline if step.name == "deploy")
    return releasing(node, run.host.pk) if node["provision_state"] in HOLDS_NO_INSTANCE and not began else {}


def _may_yet_be_cleaned(run: StepRun, node: Node) -> bool:
    """Return whether a call that cleans may still arrive.

    Only `erase` and `undeploy` record their calls, so only they can rule that out.
    """
    if node["provision_state"] == "available":
        return False
    attempted = {step.name: step for step in run.operation.timeline if step.attempts}
    sparing = attempted.get("undeploy" if run.params.get("erase", True) else "erase")
    if sparing is None or "provide" in attempted:
        return True
    return not all(intent["accepted"] for intent in sparing.intents.values())
