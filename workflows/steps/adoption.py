"""Steps that take charge of a node as it stands. Nothing is written to it until the host is ours."""

from inventory.base.errors import OperationFailed
from inventory.nodes import node_states
from inventory.nodes.node_fields import STAMP, is_stamped, stamp_of
from inventory.services.hosts import adoption
from inventory.services.operations import progress
from workflows.ironic.boot_capabilities import corrections
from workflows.ironic.node_settings import stamp
from workflows.steps.prepare import require_state
from workflows.steps.readings import try_reading
from workflows.steps.registry import runs_step
from workflows.steps.step_run import StepRun


@runs_step("take_charge")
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
    adoption.refuse_tenant_of_resource(node, run.host)
    parts = run.client.parts_of(node)
    inventory, unreadable = run.client.read_inventory(node)
    protect = run.params.get("protect", True)
    progress.pass_point_of_no_return(
        run.id, run.name, lambda host: adoption.claim(host, parts, inventory, protect=protect)
    )
    return f"{run.host} is {node_states.watched_state(node['provision_state'])}. {unreadable}".rstrip()


@runs_step("mark_node")
def mark_node(run: StepRun) -> str:
    host, node = run.host, run.find_node()
    if not is_stamped(node, host.pk, host.epoch):
        # Its protection is ours from now on, so that unprotecting the host lifts it.
        marked = stamp(host, run.ironic, host.epoch, stamp_of(node).get("defaults", []), protected=node["protected"])
        node = run.patch(node, {f"extra/{STAMP}": marked})
    run.push_settings(run.patch(node, corrections(host, node)))
    try_reading(run, node)
    if host.missing_secrets and not host.lacks_password:
        keys = ", ".join(host.missing_secrets)
        run.note = f"Add {keys} to the Default driver_info of {run.ironic}, or the host cannot be moved or recovered."
    elif not host.recoverable:
        run.note = (
            "Ironic never gives a password back. Set the host's BMC password, or it cannot be moved or recovered."
        )
    return "The node is protected." if host.protected and node["provision_state"] == "active" else ""
