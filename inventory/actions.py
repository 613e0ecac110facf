"""The action table: what may be asked of a host, by whom, and in which steps.

The API, the console's buttons, admission and the workflows all read it.
"""

from dataclasses import dataclass
from enum import StrEnum

from inventory.access import Actor
from inventory.errors import Conflict, IronyardError
from inventory.models import Host, HostState, Role

MINUTE = 60
HOUR = 60 * MINUTE


@dataclass(frozen=True)
class StepPlan:
    name: str
    title: str
    deadline_seconds: float = 5 * MINUTE


# Operations in flight refer to steps by name, so a released name stays.
STEPS = {
    step.name: step
    for step in (
        StepPlan("register", "Register the node"),
        StepPlan("verify", "Verify the BMC"),
        StepPlan("prepare", "Check the node and apply its settings"),
        StepPlan("inspect", "Inspect the hardware", HOUR),
        StepPlan("store_hardware", "Store the hardware"),
        StepPlan("restore_state", "Return the node to its state"),
        StepPlan("erase", "Erase the disks", 24 * HOUR),
        StepPlan("set_image", "Set the image and boot options"),
        StepPlan("deploy", "Write the image and boot it", 3 * HOUR),
        StepPlan("power", "Change the power state", 15 * MINUTE),
        StepPlan("set_maintenance", "Set maintenance"),
        StepPlan("remove_node", "Remove the node"),
        StepPlan("abort", "Stop Ironic's work", 20),
        StepPlan("undo_inspect", "Return the node to its state", MINUTE),
    )
}


class Lane(StrEnum):
    """Each Ironic admits `max_operations` in each lane, so that a reboot never waits behind deployments."""

    WORK = "work"
    QUICK = "quick"


@dataclass(frozen=True)
class Action:
    kind: str
    title: str
    summary: str
    steps: tuple[str, ...]
    allowed_from: tuple[HostState, ...] = tuple(HostState)
    undo_steps: tuple[str, ...] = ()
    ends_in: HostState | None = None
    role: Role = Role.OPERATOR
    # No lane means no slot, and no wait for the Ironic.
    lane: Lane | None = Lane.WORK
    erases_disks: bool = False
    changes_power: bool = False
    in_maintenance: bool = False
    on_watched: bool = False
    cancellable: bool = True


NEW, DISCOVERED, ENROLLED, AVAILABLE, PROVISIONED, FAILED = HostState

ACTIONS = {
    action.kind: action
    for action in (
        Action(
            "enroll",
            "Enroll",
            "Registers the host with an Ironic and verifies its BMC. Writes nothing to the machine.",
            steps=("register", "verify"),
            allowed_from=(NEW, DISCOVERED),
            ends_in=ENROLLED,
        ),
        Action(
            "inspect",
            "Inspect",
            "Reads the hardware. With the agent, this boots the machine. Erases nothing.",
            steps=("prepare", "inspect", "store_hardware", "restore_state"),
            undo_steps=("abort", "undo_inspect"),
            allowed_from=(ENROLLED, AVAILABLE),
            changes_power=True,
        ),
        Action(
            "clean",
            "Clean",
            "Erases every disk and makes the host available.",
            steps=("prepare", "erase"),
            undo_steps=("abort",),
            allowed_from=(ENROLLED, AVAILABLE, FAILED),
            ends_in=AVAILABLE,
            erases_disks=True,
            changes_power=True,
        ),
        Action(
            "provision",
            "Provision",
            "Writes an image over the root disk and boots it.",
            steps=("prepare", "set_image", "deploy"),
            undo_steps=("abort",),
            allowed_from=(AVAILABLE, FAILED),
            ends_in=PROVISIONED,
            erases_disks=True,
            changes_power=True,
        ),
        Action(
            "rebuild",
            "Rebuild",
            "Writes an image over the root disk of a running host. Other disks are untouched.",
            steps=("prepare", "set_image", "deploy"),
            undo_steps=("abort",),
            allowed_from=(PROVISIONED, FAILED),
            ends_in=PROVISIONED,
            erases_disks=True,
            changes_power=True,
        ),
        Action(
            "deprovision",
            "Deprovision",
            "Stops the running system, erases every disk and makes the host available.",
            steps=("prepare", "erase"),
            undo_steps=("abort",),
            allowed_from=(PROVISIONED, FAILED),
            ends_in=AVAILABLE,
            erases_disks=True,
            changes_power=True,
        ),
        Action(
            "power",
            "Power",
            "Turns the machine on or off, or reboots it.",
            steps=("prepare", "power"),
            allowed_from=(ENROLLED, AVAILABLE, PROVISIONED, FAILED),
            lane=Lane.QUICK,
            changes_power=True,
        ),
        Action(
            "maintenance",
            "Maintenance",
            "While it is on, other operations are refused, so that technicians can work on the machine.",
            steps=("set_maintenance",),
            lane=Lane.QUICK,
            in_maintenance=True,
        ),
        Action(
            "forget",
            "Forget",
            "Removes the record now, and its node when the Ironic answers. The machine is left alone.",
            steps=("remove_node",),
            lane=None,
            in_maintenance=True,
            on_watched=True,
            cancellable=False,
        ),
    )
}


def refusal(actor: Actor, action: Action, host: Host) -> IronyardError | None:
    """Why the actor may not ask this of the host now, or None."""
    return actor.lacks(action.role, host.site) or _busy(action, host) or state_refusal(action, host)


def _busy(action: Action, host: Host) -> Conflict | None:
    if host.operation is None or action.kind == "forget":
        return None
    return Conflict(
        f"{host} is busy with {host.operation.kind} operation {host.operation.pk}. Wait for it, or cancel it.",
        code="operation_open",
    )


def state_refusal(action: Action, host: Host) -> Conflict | None:
    """The part of the check that is made again at admission."""
    if not host.managed and not action.on_watched:
        return Conflict(f"{host} is someone else's node, which Ironyard only watches.", code="not_managed")
    if host.state not in action.allowed_from:
        allowed = " or ".join(action.allowed_from)
        return Conflict(
            f"{host} is {host.state}, and {action.kind} needs a host that is {allowed}.", code="wrong_state"
        )
    if host.maintenance and not action.in_maintenance:
        reason = f" ({host.maintenance_reason})" if host.maintenance_reason else ""
        return Conflict(f"{host} is in maintenance{reason}. Turn maintenance off first.", code="in_maintenance")
    if host.protected and action.erases_disks:
        return Conflict(f"{host} is protected, and {action.kind} erases disks. Unprotect it first.", code="protected")
    if action.kind == "enroll" and not (host.bmc_address and host.has_bmc_credentials):
        return Conflict(f"{host} needs a BMC address, user name and password. Set them first.", code="no_credentials")
    return None
