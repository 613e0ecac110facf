"""Defines the steps that operations are made of. The functions that run them are in `workflows.steps`.

A step that one operation runs several times has a label in its name, as in `flash:bios`. Operations in flight refer to
steps by name, so a released name stays.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# The step of a move under the `bmc` fencing policy, and the key of the plans and params that ask for it.
FENCE_BMC = "fence_bmc"
# The step in which a failover switches hosts to a warm standby's copies.
SWITCH_COPIES = "switch_copies"


@dataclass(frozen=True)
class StepGroup:
    """Steps of one group that follow each other run in one Temporal activity of this name. A released name stays."""

    name: str
    title: str


@dataclass(frozen=True)
class StepDefinition:
    name: str
    title: str
    deadline_seconds: float = 5 * MINUTE
    # It may have Ironic power, boot, erase or flash the machine.
    touches_machine: bool = True
    # It talks to the Ironic that the host moves to.
    on_target: bool = False
    # An undo step runs only if one of these was attempted.
    undoes: tuple[str, ...] = ()
    # This undo step runs after any step that touches the machine or has recorded a call.
    stops_work: bool = False
    # It waits for an Ironic that does not answer until its deadline, and not only for a few attempts.
    outlasts_outage: bool = False
    # If it fails, the operation waits for a person. So does any step past the point of no return.
    must_succeed: bool = False
    # With False, the operation cannot be cancelled from when this step sends its call until the step ends.
    cancellable: bool = True
    # With no group, it has an activity of its own.
    group: StepGroup | None = None

    def __post_init__(self) -> None:
        # A workflow checks for its cancellation between activities, and must do so before such a step.
        if self.group and self.touches_machine:
            raise ValueError(f"The step {self.name} may power or erase a machine, so it cannot be in a group.")

    def follows(self, attempted: "StepDefinition") -> bool:
        """Return whether this undo step is needed once that step has been attempted."""
        return attempted.name in self.undoes or (self.stops_work and attempted.touches_machine)


@dataclass(frozen=True)
class PlannedStep:
    """One step of one operation. Its name is unique in that operation, and its arguments hold no secret."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)


def base_name(name: str) -> str:
    """Return a step's name without its label."""
    return name.partition(":")[0]


class StepDefinitions(dict[str, StepDefinition]):
    """Maps a step's name to its definition. A label is added to the title, as in "Flash the firmware (bios)"."""

    def __missing__(self, name: str) -> StepDefinition:
        base, _, label = name.partition(":")
        if not label:
            raise KeyError(name)
        return replace(self[base], title=f"{self[base].title} ({label})")


_harmless = partial(StepDefinition, touches_machine=False)

_ENROLL_NODE = StepGroup("enroll_node", "Register the node and verify the BMC")
_FINISH_INSPECTION = StepGroup("finish_inspection", "Store the hardware and return the node to its state")
_PREPARE_DEPLOYMENT = StepGroup("prepare_deployment", "Check and prepare the deployment")
_CHECK_MOVE = StepGroup("check_move", "Read the node and check the target")
_BUILD_COPY = StepGroup("build_copy", "Build and verify the new node")
_FINISH_MOVE = StepGroup("finish_move", "Remove the old node and release the new one")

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

STEPS = StepDefinitions(
    (step.name, step)
    for step in (
        _harmless("register", "Register the node", group=_ENROLL_NODE),
        _harmless("verify", "Verify the BMC", group=_ENROLL_NODE),
        _harmless("prepare", "Check the node and apply its settings", group=_PREPARE_DEPLOYMENT),
        StepDefinition("inspect", "Inspect the hardware", HOUR),
        _harmless("store_hardware", "Store the hardware", group=_FINISH_INSPECTION),
        _harmless("restore_state", "Return the node to its state", group=_FINISH_INSPECTION),
        StepDefinition("erase", "Erase the disks", DAY),
        _harmless("check_deployment", "Check the image, the root disk and the network data", group=_PREPARE_DEPLOYMENT),
        _harmless("set_image", "Set the image and boot options", group=_PREPARE_DEPLOYMENT),
        StepDefinition("deploy", "Write the image and boot it", 3 * HOUR),
        _harmless("restart", "Have someone restart the machine"),
        StepDefinition("power", "Change the power state", 15 * MINUTE),
        _harmless("set_maintenance", "Set maintenance"),
        _harmless("remove_node", "Remove the node"),
        _harmless("abort", "Stop Ironic's work", 3 * HOUR, outlasts_outage=True, stops_work=True),
        _harmless("unset_image", "Put back the running image's settings", MINUTE, undoes=("set_image",)),
        _harmless(
            "release_node",
            "Release the node and put back its cleaning setting",
            MINUTE,
            undoes=("set_image", "erase", "undeploy", "provide"),
        ),
        _harmless("undo_inspect", "Return the node to its state", MINUTE, undoes=("inspect",)),
        _harmless("take_charge", "Take charge of the node (point of no return)"),
        _harmless("mark_node", "Mark the node as ours"),
        _harmless("read_source", "Read the node", group=_CHECK_MOVE),
        _harmless("preflight", "Check the target", on_target=True, group=_CHECK_MOVE),
        _harmless("fence_source", "Put the node in maintenance", group=_BUILD_COPY),
        _harmless(FENCE_BMC, "Take the old Ironic's access to the BMC away", 15 * MINUTE, on_target=True),
        _harmless("copy_node", "Create the node on the target, in maintenance", on_target=True, group=_BUILD_COPY),
        _harmless("verify_copy", "Verify the BMC from the target", on_target=True, group=_BUILD_COPY),
        _harmless("adopt_copy", "Give the new node the host's state", on_target=True, group=_BUILD_COPY),
        _harmless("switch_owner", "Switch to the new Ironic (point of no return)", on_target=True),
        _harmless("remove_source", "Remove the old node", group=_FINISH_MOVE),
        _harmless("release", "Take the new node out of maintenance", on_target=True, group=_FINISH_MOVE),
        _harmless("drop_copy", "Remove the new node", MINUTE, on_target=True, undoes=("copy_node",)),
        _harmless(
            "unfence_source",
            "Take the node out of maintenance",
            MINUTE,
            undoes=("fence_source",),
            must_succeed=True,
        ),
        _harmless("check_standby", "Check that the target is up", MINUTE, on_target=True),
        _harmless("fence", "Make sure that the old Ironic has stopped"),
        _harmless("interrupt", "Close the operations that were open on it"),
        _harmless(SWITCH_COPIES, "Switch to the warm copies", 7 * DAY, on_target=True),
        _harmless("move_hosts", "Move the hosts", 7 * DAY, on_target=True),
        _harmless("restore_hosts", "Rebuild the missing nodes", DAY),
        _harmless(
            "stop_batch",
            "Stop the moves",
            15 * MINUTE,
            on_target=True,
            undoes=(SWITCH_COPIES, "move_hosts", "restore_hosts"),
        ),
        _harmless("list_hosts", "List the hosts"),
        _harmless("drill_hosts", "Build, verify and remove a copy of each node", 2 * DAY, on_target=True),
        _harmless("drop_drill_copies", "Remove the copies", MINUTE, on_target=True, undoes=("drill_hosts",)),
        *(_harmless(name, title, 7 * DAY) for name, title in _CLUSTER_PHASES.items()),
        _harmless("release_machines", "Release the hosts"),
        _harmless("halt_machines", "Stop the work on the machines", 4 * HOUR, undoes=tuple(_CLUSTER_PHASES)),
    )
)
