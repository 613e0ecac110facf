"""The steps that erase by a method, with Ironic's manual cleaning, and those that retire a host."""

from inventory.base.errors import OperationFailed
from inventory.machine.hardware import is_software_raid
from inventory.models import EraseMethod, Erasure, ErasureState, HostState
from inventory.nodes import automated_clean, clean_steps
from inventory.nodes.configuration_interfaces import AGENT, is_software
from inventory.nodes.instance_claims import releasing
from inventory.nodes.node_fields import Node
from inventory.policy.actions import ACTIONS
from inventory.services.hosts import ownership
from inventory.services.operations import progress
from workflows.steps.enrollment import remove_node
from workflows.steps.erasure_record import clean_and_record, open_record
from workflows.steps.power import change_power
from workflows.steps.prepare import (
    make_manageable,
    override_cleaning,
    provide_without_cleaning,
    require_cleaning_interface,
    require_expected_node,
    require_no_other_claim,
)
from workflows.steps.provision import UNDEPLOYABLE
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun


def _method(run: StepRun) -> str:
    return run.operation.steps.get(name="erase_disks").arguments["method"]


def _node(run: StepRun) -> Node:
    """Return the node, which an earlier step of this operation may have taken out of the state that its host has."""
    if not any(step.intents for step in run.operation.timeline):
        return require_expected_node(run)
    node = run.node()
    require_no_other_claim(run, node)
    return node


def _has_software_raid(run: StepRun, node: Node) -> bool:
    inspected = (run.host.hardware or {}).get("disks") or []
    return is_software((node.get("raid_config") or {}).get("logical_disks") or []) or any(
        map(is_software_raid, inspected)
    )


def _deletes_software_raid(run: StepRun, node: Node) -> bool:
    """Return whether arrays are deleted first. The agent skips their members, and an installer may have made one."""
    return ACTIONS[run.operation.kind].retires and AGENT in run.ironic.offers(node["driver"], "raid")


def _require_every_disk(run: StepRun, node: Node) -> None:
    if not ACTIONS[run.operation.kind].retires:
        return
    if _has_software_raid(run, node) and not _deletes_software_raid(run, node):
        raise OperationFailed(
            f"The members of a software RAID are erased only once it is deleted, and {run.ironic} offers no agent RAID "
            f"interface for the {node['driver']} driver. Enable it there, then retry.",
            code="interface_missing",
        )
    if node["properties"].get("skip_block_devices"):
        raise OperationFailed(
            f"The node's skip_block_devices would keep some disks from being erased. Remove that property in "
            f"{run.ironic}, then retry.",
            code="preflight_failed",
        )


@runs_step("undeploy")
def undeploy(run: StepRun) -> str:
    """End the deployment with automated cleaning off, since the method's own step follows."""
    if run.sent("deleted"):
        node = run.node()
    else:
        node = require_expected_node(run)
        run.require_settled(node)
        if node["provision_state"] not in UNDEPLOYABLE:
            return "The node has no deployment."
        _require_every_disk(run, node)
        open_record(run, node, _method(run))
        node = override_cleaning(run, node, False)
    run.transition(node, "deleted", "available", erases=True)
    run.patch(node, automated_clean.restoring(node))
    return "The running system is stopped."


@runs_step("erase_disks")
def erase_disks(run: StepRun) -> str:
    if run.sent("clean"):
        node = run.node()
    else:
        node = _node(run)
        require_cleaning_interface(run, node)
        _require_every_disk(run, node)
        open_record(run, node, run.step.arguments["method"])
        node = make_manageable(run, node)
        if _deletes_software_raid(run, node):
            node = run.patch(node, {"raid_interface": AGENT})
    first = [{"interface": "raid", "step": "delete_configuration"}] if _deletes_software_raid(run, node) else []
    return clean_and_record(run, node, "clean", "manageable", run.step.arguments["method"], first)


@runs_step("provide")
def provide(run: StepRun) -> str:
    node = _node(run)
    run.require_settled(node)
    if node["provision_state"] != "available" and not node.get("retired"):
        provide_without_cleaning(run, make_manageable(run, node))
        raise Pending()
    node = run.patch(node, automated_clean.restoring(node) | releasing(node, run.host.pk))
    if node["provision_state"] != "available":
        run.note = f"The node is retired in {run.ironic}, so the host is enrolled, and not available."
    return f"The node is in {node['provision_state']}."


@runs_step("power_off")
def power_off(run: StepRun) -> str:
    return change_power(run, "off", _node)


@runs_step("retire_node")
def retire_node(run: StepRun) -> str:
    if run.host.state != HostState.RETIRED:
        erasure = Erasure.objects.filter(pk=run.id, state=ErasureState.SUCCEEDED).first()
        if not erasure or clean_steps.method_of(erasure.reported_steps) != EraseMethod.FULL:
            raise OperationFailed("No full erasure is on record, so the node stays. Retry.", code="erase_disks_failed")
        _node(run)
        progress.pass_point_of_no_return(run.id, run.name, ownership.retire)
        # What was read of the node must not be written to a host that has none.
        raise Pending(seconds=0)
    return remove_node(run)
