"""Gives a node its Ironic's network interface, and refuses work that Neutron's interfaces would make fail."""

from inventory.base.errors import OperationFailed
from inventory.nodes.network_interfaces import NEUTRON_INTERFACES, chosen_interface, vifs_of
from inventory.nodes.node_fields import CHANGING_DRIVER, Node
from inventory.policy.actions import ACTIONS
from inventory.preflight.findings import SKIP_CHECKS, Finding
from inventory.preflight.vifs import always_needs_vif, check_vifs, uses_neutron
from workflows.ironic.node_settings import OPEN_TO_INTERFACE_CHANGES, network_settings
from workflows.steps.step_run import StepRun

_HOLDS_NO_INSTANCE = (*OPEN_TO_INTERFACE_CHANGES, "inspect failed", "clean failed")


def _vifs(run: StepRun, node: Node) -> list[str]:
    return vifs_of(run.client.parts_of(node)) if node["network_interface"] in NEUTRON_INTERFACES else []


def _changes_interface(run: StepRun, node: Node, vifs: list[str]) -> bool:
    own, running = node["network_interface"], node["provision_state"] not in OPEN_TO_INTERFACE_CHANGES
    return not vifs and chosen_interface(run.ironic, node["driver"], own, running=running) != own


def _with_chosen_interface(run: StepRun, node: Node, vifs: list[str]) -> Node:
    if not _changes_interface(run, node, vifs):
        return node
    wanted = network_settings(run.ironic, node["driver"])
    if node["provision_state"] in OPEN_TO_INTERFACE_CHANGES:
        return run.patch(node, wanted)
    run.client.set_maintenance(node, CHANGING_DRIVER)
    return run.push_settings(run.patch(node, wanted))


def take_network_interface(run: StepRun, node: Node) -> Node:
    return _with_chosen_interface(run, node, _vifs(run, node))


def vif_findings(run: StepRun, node: Node) -> list[Finding]:
    """Check a deployment. A node that is about to get another interface is checked once it has that."""
    if not uses_neutron(node) or _changes_interface(run, node, vifs := _vifs(run, node)):
        return []
    return [check_vifs(node, vifs, run.ironic)]


def prepare_network(run: StepRun, node: Node) -> tuple[Node, str]:
    """Return the node and what to tell the operator of its network, or refuse before anything is powered or erased."""
    action = ACTIONS[run.operation.kind]
    if not action.boots_agent:
        return node, ""
    vifs = _vifs(run, node)
    node = _with_chosen_interface(run, node, vifs)
    if action.erases(run.operation.plan) and uses_neutron(node):
        if action.deploys:
            _require_vif(run, node, vifs)
        if run.params.get("erase", True):
            _require_valid_network(run, node)
    if vifs and action.cleans and node["provision_state"] not in _HOLDS_NO_INSTANCE:
        return node, f"Ironic will detach the VIF {', '.join(vifs)}. Attach one again before the next provision."
    return node, ""


def _require_vif(run: StepRun, node: Node, vifs: list[str]) -> None:
    finding = check_vifs(node, vifs, run.ironic)
    if finding.error_code and (always_needs_vif(node, run.ironic) or not run.params.get(SKIP_CHECKS)):
        raise OperationFailed(f"{finding.text} The machine was left alone.", code=finding.error_code)


def _require_valid_network(run: StepRun, node: Node) -> None:
    """Fail if Ironic cannot use the node's network. In a deprovision, Ironic checks only after stopping the system."""
    verdict = run.client.validate(node, "network")
    if verdict.result is False:
        raise OperationFailed(
            f"{run.ironic} cannot use the node's {node['network_interface']} network interface, and said: "
            f'"{verdict.reason}" The machine was left alone. Fix that, or set the network interface of '
            f"{run.ironic} to noop.",
            code="network_invalid",
        )
