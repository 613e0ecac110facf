"""The steps that write an image, or run Ironic's automated cleaning. Each sends its call at most once."""

from inventory.base.errors import OperationFailed
from inventory.models import HostState, ImageFormat
from inventory.nodes import automated_clean, fast_track
from inventory.nodes.deploy_interfaces import can_deploy, interface_in_use
from inventory.nodes.instance_claims import claiming, other_claimant, releasing
from inventory.nodes.node_fields import Node
from inventory.services.hosts.deployments import NO_REBUILD_ONTO_LIVE_ISO, stored_deployment
from inventory.services.hosts.snapshots import snapshot_of
from workflows.ironic.client import Json
from workflows.ironic.errors import Refused
from workflows.ironic.instance import config_drive, deployment_settings, earlier_settings, lost_settings
from workflows.steps.deployment_checks import check_deployment
from workflows.steps.erasure_record import clean_and_record
from workflows.steps.prepare import (
    make_available,
    make_manageable,
    may_unprotect,
    override_cleaning,
    require_expected_node,
    require_no_other_claim,
    require_not_retired,
    require_state,
)
from workflows.steps.registry import runs_step
from workflows.steps.step_run import StepRun

# Ironic forgets the agent's address just before it would ask the agent to reboot, and so fails the deployment.
_WITHOUT_REBOOT = [{"interface": "deploy", "step": "tear_down_agent", "priority": 0, "args": {}}]
_HOLDS_AN_INSTANCE = ("active", "deploy failed", "error")
UNDEPLOYABLE = (*_HOLDS_AN_INSTANCE, "wait call-back", "rescue", "rescue failed", "unrescue failed", "service failed")


@runs_step("erase")
def erase(run: StepRun) -> str:
    cleans = run.params.get("erase", True)
    if verb := run.sent("deleted", "provide"):
        node = run.node()
    else:
        node = require_expected_node(run)
        verb = "deleted" if node["provision_state"] in UNDEPLOYABLE else "provide"
        if verb == "provide":
            require_not_retired(run, node)
            node = make_manageable(run, node)
        node = override_cleaning(run, node, cleans)
    # Ironic leaves a retired node manageable after cleaning it, but available if it skips the cleaning.
    retired = verb == "deleted" and node.get("retired")
    goal = "manageable" if retired and node["provision_state"] == "manageable" else "available"
    if cleans:
        done = clean_and_record(run, node, verb, goal)
    else:
        run.transition(node, verb, goal, erases=True)
        done = "The disks are as they were."
    node = run.patch(node, automated_clean.restoring(node) | releasing(node, run.host.pk))
    if retired:
        make_manageable(run, node)
        run.note = f"The node is retired in {run.ironic}, so the host is enrolled, and not available."
    return done


def _claim(run: StepRun, node: Node, settings: Json) -> Node:
    """Claim the node and write its settings. Ironic refuses the whole write if another client has claimed it since."""
    try:
        return run.patch(node, claiming(node, run.host) | settings)
    except Refused:
        require_no_other_claim(run, run.node())
        raise


@runs_step("set_image")
def set_image(run: StepRun) -> str:
    deployment = run.operation.secret_params["deployment"]
    # On its way back to available without cleaning, a node passes through `cleaning`.
    run.require_settled(run.node())
    # An operation that an earlier release accepted has no step for the checks.
    if not any(step.name == "check_deployment" for step in run.operation.timeline):
        check_deployment(run)
    node = require_expected_node(run)
    if node["provision_state"] not in _HOLDS_AN_INSTANCE:
        # Once it is available, any client may claim it.
        node = make_available(run, node if node["provision_state"] == "available" else _claim(run, node, {}))
    if node["provision_state"] in ("active", "error") and deployment["format"] == ImageFormat.LIVE_ISO:
        raise OperationFailed(NO_REBUILD_ONTO_LIVE_ISO, code="wrong_node_state")
    _claim(run, node, deployment_settings(deployment, node, run.ironic))
    # Our snapshot describes the running system until the new one runs.
    run.latest = None
    return f"{deployment['image']}, from {deployment['url'].partition('?')[0]}."


@runs_step("unset_image")
def unset_image(run: StepRun) -> str:
    original = snapshot_of(run.host).get("node")
    if not original or run.operation.steps.filter(name="deploy").exclude(intents={}).exists():
        return "The rebuild had begun, so there is nothing to go back to."
    node = run.node()
    if claimant := other_claimant(node, run.host):
        return f"The rebuild had not begun, and the node is held by {claimant} now, so it was left alone."
    running = stored_deployment(run.host)
    run.patch(node, earlier_settings(original, running))
    if lost := lost_settings(original, running):
        return f"The rebuild had not begun. Ironic masks {', '.join(lost)}, so set each in its instance_info again."
    return "The rebuild had not begun."


@runs_step("deploy")
def deploy(run: StepRun) -> str:
    deployment = run.operation.secret_params["deployment"]
    if verb := run.sent("active", "rebuild"):
        node = run.node()
    else:
        node = require_expected_node(run)
        run.require_settled(node)
        require_state(run, node, "available", *(() if run.host.state == HostState.AVAILABLE else _HOLDS_AN_INSTANCE))
        verb = "active" if node["provision_state"] in ("available", "deploy failed") else "rebuild"
        # This writes nothing, unless `set_image` was run by an earlier release, or someone has undone its work.
        is_set = can_deploy(interface_in_use(node), deployment)
        node = _claim(run, node, {} if is_set else deployment_settings(deployment, node, run.ironic))
        if fast_track.remembers_agent(node) and not run.host.agent_only:
            node = run.patch(node, fast_track.overriding(node, enabled=False))
        if may_unprotect(run, node):
            # Ironic rebuilds no protected node. The host stays protected, so the node is protected again afterwards.
            node = run.patch(node, {"protected": False})
    drive = config_drive(deployment, run.host)
    steps = _WITHOUT_REBOOT if run.host.agent_only else None
    run.transition(node, verb, "active", erases=True, configdrive=drive, deploy_steps=steps)
    if earlier := fast_track.restoring(node):
        node = run.patch(node, earlier)
    if (interface := interface_in_use(node)) and not can_deploy(interface, deployment):
        raise OperationFailed(
            f"{run.ironic} deployed through the {interface} interface, which does not write {deployment['image']}. "
            "Retry, and Ironyard chooses one that does.",
            code="deploy_failed",
        )
    if run.host.protected:
        run.push_settings(node)
    return f"{deployment['image']} is written." if steps else f"The machine boots {deployment['image']}."


@runs_step("restart")
def restart(run: StepRun) -> str:
    person = run.require_confirmation(
        f"The image is written, but without BMC credentials Ironic cannot restart {run.host}. Restart it by hand, "
        "so that it boots from its disk, and then confirm."
    )
    return f"{person} confirmed the restart."
