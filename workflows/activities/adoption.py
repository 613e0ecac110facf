"""Steps that take charge of a node as it stands. Nothing is written to it until the host is ours."""

from inventory import node_states
from inventory.errors import OperationFailed
from inventory.nodes import STAMP, is_stamped, stamp_of
from inventory.services import adoption, progress
from workflows.activities.readiness import require_state
from workflows.activities.step_run import StepRun
from workflows.ironic.node_settings import stamp


def take_charge(run: StepRun) -> str:
    if run.operation.committed:
        return f"{run.host} is {run.host.state}."
    node = run.find_node()
    run.require_settled(node)
    require_state(run, node, "enroll", "manageable", "available", "active")
    if (owner := adoption.other_owner(node, run.host)) and not run.params.get("take"):
        raise OperationFailed(
            f"The node seems to belong to {owner}, and two owners would fight over the machine. Nothing was changed. "
            'Stop that owner or detach the node from it, then adopt with "take": true.',
            code="owned_elsewhere",
        )
    parts, inventory = run.client.parts_of(node), run.client.inventory(node)
    protect = run.params.get("protect", True)
    progress.pass_point_of_no_return(
        run.id, run.name, lambda host: adoption.claim(host, parts, inventory, protect=protect)
    )
    return f"{run.host} is {node_states.watched_state(node['provision_state'])}."


def mark_node(run: StepRun) -> str:
    host, node = run.host, run.find_node()
    if not is_stamped(node, host.pk, host.epoch):
        # Its protection is ours from now on, so that unprotecting the host lifts it.
        marked = stamp(host, run.ironic, host.epoch, stamp_of(node).get("defaults", []), protected=node["protected"])
        node = run.patch(node, {f"extra/{STAMP}": marked})
    run.push_settings(node)
    if not host.recoverable:
        run.note = (
            "Ironic never gives a password back. Set the host's BMC password, or it cannot be moved or recovered."
        )
    return "The node is protected." if host.protected and node["provision_state"] == "active" else ""
