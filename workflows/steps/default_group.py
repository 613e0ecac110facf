"""Ironic puts a new node that names no conductor group into its `default_conductor_group`, which its API hides."""

from inventory.base.errors import OperationFailed
from inventory.models import Host
from inventory.nodes.node_fields import Node
from inventory.policy.routing import lacking_conductor
from inventory.services.operations import progress
from workflows.ironic.client import Json
from workflows.ironic.errors import Busy
from workflows.steps.step_run import StepRun


def create_node(run: StepRun, document: Json) -> Node:
    """Create the node. Fail at once if it has no group, and Ironic has no default group that a conductor serves."""
    try:
        return run.client.create_node(document)
    except Busy as error:
        lack = not document["conductor_group"] and lacking_conductor(run.ironic, document["driver"], "")
        if not lack or "No conductor service" not in str(error):
            raise
        raise OperationFailed(
            f"{run.ironic} {lack}. {error} Give the host one of its conductor groups.", code="ironic_refused"
        ) from None


def keep_default_group(run: StepRun, node: Node) -> None:
    """Record the group that Ironic gave a new node. Otherwise the host's next edit would move it out."""

    def keep(host: Host) -> None:
        host.conductor_group = host.conductor_group or node["conductor_group"]

    if node.get("conductor_group") and not run.host.conductor_group:
        progress.update_host(run.id, run.name, keep)
        keep(run.host)
