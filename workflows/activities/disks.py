"""The only steps that erase or write disks. Each sends its call at most once."""

from contextlib import suppress
from typing import Any

import requests

from inventory.connections import release_connection
from inventory.errors import OperationFailed
from inventory.models import HostState, ImageFormat
from inventory.services.deployments import NO_REBUILD_ONTO_LIVE_ISO
from inventory.services.snapshots import snapshot_of
from workflows.activities.readiness import checked_node, make_available, make_manageable, require_state
from workflows.activities.step_run import NeedsPerson, StepRun
from workflows.ironic.instance import config_drive, deployment_settings, earlier_settings

IMAGE_CHECK_TIMEOUT = 5
# Ironic forgets the agent's address just before it would ask the agent to reboot, and so fails the deployment.
_WITHOUT_REBOOT = [{"interface": "deploy", "step": "tear_down_agent", "priority": 0, "args": {}}]
_HOLDS_AN_INSTANCE = ("active", "deploy failed", "error")
_UNDEPLOYABLE = (*_HOLDS_AN_INSTANCE, "wait call-back", "rescue", "rescue failed", "unrescue failed", "service failed")


def erase(run: StepRun) -> str:
    cleans = run.params.get("erase", True)
    if verb := run.sent("deleted", "provide"):
        node = run.node()
    else:
        node = checked_node(run)
        verb = "deleted" if node["provision_state"] in _UNDEPLOYABLE else "provide"
        # Set on the node, this also overrides an Ironic that has cleaning off.
        node = run.patch(node if verb == "deleted" else make_manageable(run, node), {"automated_clean": cleans})
        if node["automated_clean"] is not cleans:
            raise OperationFailed(f"{run.ironic} would not set cleaning for the node.", code="ironic_refused")
    run.transition(node, verb, "available", erases=True)
    return "Ironic has run its cleaning steps." if cleans else "The disks are as they were."


def set_image(run: StepRun) -> str:
    deployment = run.operation.secret_params["deployment"]
    # On its way back to available without cleaning, a node passes through `cleaning`.
    run.require_settled(run.node())
    node = checked_node(run)
    if node["provision_state"] not in _HOLDS_AN_INSTANCE:
        node = make_available(run, node)
    if node["provision_state"] in ("active", "error"):
        if deployment["format"] == ImageFormat.LIVE_ISO:
            raise OperationFailed(NO_REBUILD_ONTO_LIVE_ISO, code="wrong_node_state")
        _refuse_missing_image(deployment)
    run.patch(node, deployment_settings(deployment, node, run.ironic))
    # Our snapshot describes the running system until the new one runs.
    run.latest = None
    return f"{deployment['image']}, from {deployment['url'].partition('?')[0]}."


def _refuse_missing_image(deployment: dict[str, Any]) -> None:
    """Ironic would power the running machine off on finding this out. Only a definite answer counts, because a
    site's mirror may be out of our reach."""
    release_connection()
    with suppress(requests.RequestException):
        status = requests.head(deployment["url"], timeout=IMAGE_CHECK_TIMEOUT, allow_redirects=False).status_code
        if status in (404, 410):
            raise OperationFailed(
                f"The URL of {deployment['image']} answers HTTP {status}, so the running host was left alone. "
                "Correct the image, then retry.",
                code="image_missing",
            )


def unset_image(run: StepRun) -> str:
    original = snapshot_of(run.host).get("node")
    if not original or run.operation.steps.filter(name="deploy").exclude(intents={}).exists():
        return "The rebuild had begun, so there is nothing to go back to."
    node = run.node()
    run.patch(node, earlier_settings(original))
    return "The rebuild had not begun."


def deploy(run: StepRun) -> str:
    deployment = run.operation.secret_params["deployment"]
    if verb := run.sent("active", "rebuild"):
        node = run.node()
    else:
        node = checked_node(run)
        run.require_settled(node)
        require_state(run, node, "available", *(() if run.host.state == HostState.AVAILABLE else _HOLDS_AN_INSTANCE))
        verb = "active" if node["provision_state"] in ("available", "deploy failed") else "rebuild"
    drive = config_drive(deployment, run.host)
    steps = _WITHOUT_REBOOT if run.host.agent_only else None
    run.transition(node, verb, "active", erases=True, configdrive=drive, deploy_steps=steps)
    if run.host.protected:
        run.push_settings(node)
    return f"{deployment['image']} is written." if steps else f"The machine boots {deployment['image']}."


def restart(run: StepRun) -> str:
    if not run.operation.confirmed_by:
        raise NeedsPerson(
            f"The image is written, but without BMC credentials Ironic cannot restart {run.host}. Restart it by hand, "
            "so that it boots from its disk, and then confirm."
        )
    return f"{run.operation.confirmed_by} confirmed the restart."
