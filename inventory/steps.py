"""The steps that operations are made of. Operations in flight refer to them by name, so a released name stays."""

from dataclasses import dataclass

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR


@dataclass(frozen=True)
class StepPlan:
    name: str
    title: str
    deadline_seconds: float = 5 * MINUTE
    # It talks to the Ironic that the host moves to.
    on_target: bool = False
    # An undo step runs only if one of these was attempted.
    undoes: tuple[str, ...] = ()
    # It waits for an Ironic that does not answer until its deadline, and not only for a few attempts.
    outlasts_outage: bool = False
    # If it fails, the operation waits for a person. So does any step past the point of no return.
    must_succeed: bool = False


_CLUSTER_PHASES = {
    "adopt_machines": "Adopt the machines",
    "enroll_machines": "Enroll new hosts",
    "clean_machines": "Clean hosts that need it",
    "provision_control_plane": "Provision the control plane",
    "provision_workers": "Provision the workers",
    "erase_workers": "Erase the workers that go",
    "erase_control_plane": "Erase the control-plane machines that go",
    "stop_workers": "Shut down the workers",
    "stop_control_plane": "Shut down the control plane",
    "start_control_plane": "Power on the control plane",
    "start_workers": "Power on the workers",
}

STEPS = {
    step.name: step
    for step in (
        StepPlan("register", "Register the node"),
        StepPlan("verify", "Verify the BMC"),
        StepPlan("prepare", "Check the node and apply its settings"),
        StepPlan("inspect", "Inspect the hardware", HOUR),
        StepPlan("store_hardware", "Store the hardware"),
        StepPlan("restore_state", "Return the node to its state"),
        StepPlan("erase", "Erase the disks", DAY),
        StepPlan("set_image", "Set the image and boot options"),
        StepPlan("deploy", "Write the image and boot it", 3 * HOUR),
        StepPlan("restart", "Have someone restart the machine"),
        StepPlan("power", "Change the power state", 15 * MINUTE),
        StepPlan("set_maintenance", "Set maintenance"),
        StepPlan("remove_node", "Remove the node"),
        StepPlan("abort", "Stop Ironic's work", 3 * HOUR, outlasts_outage=True, undoes=("inspect", "erase", "deploy")),
        StepPlan("unset_image", "Put back the running image's settings", MINUTE, undoes=("set_image",)),
        StepPlan("undo_inspect", "Return the node to its state", MINUTE, undoes=("inspect",)),
        StepPlan("take_charge", "Take charge of the node (point of no return)"),
        StepPlan("mark_node", "Mark the node as ours"),
        StepPlan("read_source", "Read the node"),
        StepPlan("preflight", "Check the target", on_target=True),
        StepPlan("fence_source", "Put the node in maintenance"),
        StepPlan("copy_node", "Create the node on the target, in maintenance", on_target=True),
        StepPlan("verify_copy", "Verify the BMC from the target", on_target=True),
        StepPlan("adopt_copy", "Give the new node the host's state", on_target=True),
        StepPlan("switch_owner", "Change the owner (point of no return)", on_target=True),
        StepPlan("remove_source", "Remove the old node"),
        StepPlan("release", "Take the new node out of maintenance", on_target=True),
        StepPlan("drop_copy", "Remove the new node", MINUTE, on_target=True, undoes=("copy_node",)),
        StepPlan(
            "unfence_source",
            "Take the node out of maintenance",
            MINUTE,
            undoes=("fence_source",),
            must_succeed=True,
        ),
        StepPlan("check_standby", "Check that the target is up", MINUTE, on_target=True),
        StepPlan("fence", "Make sure that the old Ironic has stopped"),
        StepPlan("interrupt", "Close the operations that were open on it"),
        StepPlan("move_hosts", "Move the hosts", 7 * DAY, on_target=True),
        StepPlan("restore_hosts", "Rebuild the missing nodes", DAY),
        StepPlan("stop_batch", "Stop the moves", 15 * MINUTE, on_target=True, undoes=("move_hosts", "restore_hosts")),
        *(StepPlan(name, title, 7 * DAY) for name, title in _CLUSTER_PHASES.items()),
        StepPlan("release_machines", "Release the hosts"),
        StepPlan("halt_machines", "Stop the work on the machines", 4 * HOUR, undoes=tuple(_CLUSTER_PHASES)),
    )
}
