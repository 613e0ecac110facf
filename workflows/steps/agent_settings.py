"""Gives a node what its BareMetalHost says about the agent, just before the agent may boot."""

from inventory.base.errors import OperationFailed
from inventory.metal3.agent_settings import node_values
from inventory.nodes.node_fields import Node
from workflows.ironic.errors import Refused
from workflows.steps.step_run import StepRun


def push_agent_settings(run: StepRun, node: Node) -> Node:
    """Write the agent's settings to the node.

    They are no part of the host's settings, so that faulty ones hold up no reboot, password change or failover.
    """
    if not (link := run.host.resource):
        return node
    wanted = node_values(link, node)
    try:
        return run.patch(node, wanted)
    except Refused as error:
        if "network_data" not in wanted or error.status != 400:
            raise
        # Ironic's own words quote the data, which is secret.
        raise OperationFailed(
            f"{run.ironic} refused the network data in the Secret {link.network_secret_name}, so the machine was not "
            "touched. By default it takes only OpenStack's network_data.json, with links, networks and services. "
            "Correct the Secret, then retry.",
            code="network_data_refused",
        ) from None
