"""Steps that read a machine's hardware."""

from inventory.base.errors import OperationFailed
from inventory.machine.hardware import reporter_of
from inventory.models import Host, HostState
from inventory.nodes.node_fields import Node
from inventory.services.hosts.hardware import store_inventory
from inventory.services.operations import progress
from workflows.ironic.client import Json
from workflows.steps.prepare import make_available, make_manageable, require_expected_node
from workflows.steps.readings import try_reading
from workflows.steps.registry import runs_step
from workflows.steps.step_run import StepRun

_INTERFACES = {"redfish": ("idrac-redfish", "redfish"), "agent": ("agent", "inspector")}


@runs_step("inspect")
def inspect(run: StepRun) -> str:
    if run.sent("inspect"):
        node = run.node()
    else:
        node = require_expected_node(run)
        interface = inspect_interface(run, node)
        node = run.patch(make_manageable(run, node), {"inspect_interface": interface})
    run.transition(node, "inspect", "manageable", erases=False)
    return f"Inspected through the {node['inspect_interface']} interface."


def inspect_interface(run: StepRun, node: Node) -> str:
    method = run.step.arguments.get("method") or run.params.get("method")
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


@runs_step("store_hardware")
def store_hardware(run: StepRun) -> str:
    node = run.node()
    report, why_none = _fresh_inventory(run, node)
    progress.update_host(run.id, run.name, lambda host: store_inventory(host, report, node["properties"]))
    run.remember(node)
    try_reading(run, node)
    if twin := Host.objects.filter(pk=run.host.pk).values_list("twin__name", flat=True).first():
        raise OperationFailed(
            f"{run.host} is the same machine as {twin}: it has that host's MACs. Forget one of them.", code="duplicate"
        )
    return "" if report else f"Only the node's properties are known. {why_none}"


def _fresh_inventory(run: StepRun, node: Node) -> tuple[Json | None, str]:
    """Return what this inspection found, or else None and the cause."""
    report, unreadable = run.client.read_inventory(node)
    # Ironic 2023.1 stores nothing from Redfish, and goes on showing what the agent found at some earlier time.
    if report and node["inspect_interface"] in _INTERFACES["redfish"] and reporter_of(report) == "agent":
        report = None
    return report, unreadable or f"{run.ironic} keeps no inventory from the {node['inspect_interface']} interface."


@runs_step("restore_state", "undo_inspect")
def restore_state(run: StepRun) -> str:
    """Return the node to its state before the inspection. An available host goes back with no cleaning."""
    node = run.node()
    restore = make_available if run.host.state == HostState.AVAILABLE else make_manageable
    return f"The node is in {restore(run, node)['provision_state']}."
