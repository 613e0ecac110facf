"""Steps that read a machine's hardware."""

from inventory.errors import OperationFailed
from inventory.models import Host, HostState
from inventory.nodes import Node
from inventory.services import progress
from inventory.services.hardware import store_inventory
from workflows.activities.readiness import checked_node, make_available, make_manageable
from workflows.activities.step_run import StepRun

_INTERFACES = {"redfish": ("idrac-redfish", "redfish"), "agent": ("agent", "inspector")}


def inspect(run: StepRun) -> str:
    if run.sent("inspect"):
        node = run.node()
    else:
        node = checked_node(run)
        interface = _interface(run, node)
        node = run.patch(make_manageable(run, node), {"inspect_interface": interface})
    run.transition(node, "inspect", "manageable")
    return f"Inspected through the {node['inspect_interface']} interface."


def _interface(run: StepRun, node: Node) -> str:
    method = run.params.get("method")
    if not method and node["inspect_interface"] != "no-inspect":
        return node["inspect_interface"]
    fitting = _INTERFACES[method] if method else (*_INTERFACES["redfish"], *_INTERFACES["agent"])
    if interface := next((name for name in fitting if name in run.ironic.offers(node["driver"], "inspect")), None):
        return interface
    raise OperationFailed(
        f"{run.ironic} offers no {method or 'redfish or agent'} inspection for the {node['driver']} driver. "
        "Enable it there, or choose another method.",
        code="interface_missing",
    )


def store_hardware(run: StepRun) -> str:
    node = run.node()
    report = run.client.inventory(node)
    progress.update_host(run.id, run.name, lambda host: store_inventory(host, report, node["properties"]))
    run.remember(node)
    if twin := Host.objects.filter(pk=run.host.pk).values_list("twin__name", flat=True).first():
        raise OperationFailed(
            f"{run.host} is the same machine as {twin}: it has that host's MACs. Forget one of them.", code="duplicate"
        )
    return "" if report else f"{run.ironic} keeps no inventories, so only the node's properties are known."


def restore_state(run: StepRun) -> str:
    """An available host was made manageable to be inspected. It goes back with no cleaning."""
    node = run.node()
    restore = make_available if run.host.state == HostState.AVAILABLE else make_manageable
    return f"The node is in {restore(run, node)['provision_state']}."
