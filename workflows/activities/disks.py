"""The only steps that erase or write disks. Each sends its call at most once."""

from inventory.models import HostState
from workflows.activities.readiness import checked_node, make_available, make_manageable, require_state
from workflows.activities.step_run import StepRun
from workflows.ironic.instance import config_drive, deployment_settings
from workflows.ironic.node_settings import push_settings

_HOLDS_AN_INSTANCE = ("active", "deploy failed", "error")
_UNDEPLOYABLE = (*_HOLDS_AN_INSTANCE, "wait call-back", "rescue", "rescue failed", "unrescue failed", "service failed")


def erase(run: StepRun) -> str:
    if verb := run.sent("deleted", "provide"):
        node = run.node()
    else:
        node = checked_node(run)
        verb = "deleted" if node["provision_state"] in _UNDEPLOYABLE else "provide"
        # Set on the node, this also overrides an Ironic that has cleaning off.
        node = run.patch(node if verb == "deleted" else make_manageable(run, node), {"automated_clean": True})
    run.transition(node, verb, "available", erases=True)
    return "Ironic has run its cleaning steps."


def set_image(run: StepRun) -> str:
    deployment = run.operation.secret_params["deployment"]
    # On its way back to available without cleaning, a node passes through `cleaning`.
    run.require_settled(run.node())
    node = checked_node(run)
    if node["provision_state"] not in _HOLDS_AN_INSTANCE:
        node = make_available(run, node)
    run.patch(node, deployment_settings(deployment, node, run.ironic))
    return f"{deployment['image']}, from {deployment['url'].partition('?')[0]}."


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
    run.transition(node, verb, "active", erases=True, configdrive=drive)
    if run.host.protected:
        push_settings(run.client, run.host, node)
    return f"The machine boots {deployment['image']}."
