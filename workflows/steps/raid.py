"""The steps that rebuild a free machine's RAID, and then inspect the disks that this has made."""

from inventory.base.errors import OperationFailed
from inventory.machine.raid import describe_layout
from inventory.models import Host, Reading
from inventory.nodes.configuration_interfaces import AGENT, raid_interface
from inventory.nodes.node_fields import Node
from inventory.services.hosts.new_disks import accept_new_disks
from inventory.services.operations import progress
from workflows.steps.configuration import NOTHING_DIFFERS, read_back, ready_if_it_differs
from workflows.steps.inspection import inspect, inspect_interface, store_hardware
from workflows.steps.manual_steps import await_steps, has_sent_steps, ironic_step, send_steps, wanted_by
from workflows.steps.registry import runs_step
from workflows.steps.step_run import StepRun


@runs_step("build_raid")
def build_raid(run: StepRun) -> str:
    if not has_sent_steps(run):
        if not (found := ready_if_it_differs(run, "raid")):
            return NOTHING_DIFFERS
        _send(run, *found)
    volumes = wanted_by(run)["raid"]["logical_disks"]
    read_back(run, await_steps(run), ["raid"], raid_deleted=not volumes)
    return f"Ironic reports {describe_layout(volumes)}."


def _send(run: StepRun, node: Node, reading: Reading) -> None:
    volumes, offered = wanted_by(run)["raid"]["logical_disks"], run.ironic.offers(node["driver"], "raid")
    if not (interface := raid_interface(volumes, reading.raid, offered, node["raid_interface"])):
        raise OperationFailed(
            f"{run.ironic} offers no RAID interface for this layout with the {node['driver']} driver. Enable one.",
            code="interface_missing",
        )
    # This fails if the inspection that follows would not be possible.
    inspect_interface(run, node)
    node = run.patch(node, {"raid_interface": interface})
    run.client.baremetal.set_node_target_raid_config(node["uuid"], {"logical_disks": volumes} if volumes else {})
    # Creating does not delete first, and the agent refuses disks that have partitions.
    steps = [ironic_step("raid", "delete_configuration")]
    steps += [ironic_step("deploy", "erase_devices_metadata")] if interface == AGENT else []
    steps += [ironic_step("raid", "create_configuration")] if volumes else []
    send_steps(run, node, steps, erases=True)


@runs_step("inspect_disks")
def inspect_disks(run: StepRun) -> str:
    if not any(step.name == "build_raid" and step.intents for step in run.operation.timeline):
        return "The disks have not changed."
    if not run.sent("inspect"):
        # Inspection fails if the node's own hints match no disk, and they may name one that is gone.
        run.patch(run.node(), {"properties/root_device": None})
    said = [inspect(run), store_hardware(run)]

    def accept(host: Host) -> None:
        said.append(accept_new_disks(host, wanted_by(run)["raid"]["logical_disks"]))

    progress.update_host(run.id, run.name, accept)
    return " ".join(filter(None, said))
