"""The action table: what may be asked of a host, an Ironic or a cluster, by whom, and in which steps.

The API, the console's buttons, admission and the workflows all read it.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from typing import Any

from inventory import node_states
from inventory.access import Actor
from inventory.errors import Conflict, IronyardError
from inventory.look_alikes import look_alike_refusal
from inventory.models import OPEN_STATES, Drift, DriftKind, Host, HostState, Ironic, Role, drift_of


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
    subject: str = "host"
    # Only a failover or a recovery asks for it.
    internal: bool = False
    # A running agent will not do.
    needs_bmc: bool = False

    @property
    def moves(self) -> bool:
        return "copy_node" in self.steps and self.kind != "adopt"


_BUILD_NODE = ("preflight", "copy_node", "verify_copy", "adopt_copy", "switch_owner")
CLAIM_STEPS = ("take_charge", "mark_node")
AGENT_ONLY_STEPS = ("restart",)
DRY_RUN_STEPS = ("read_source", "preflight")

_PROVISION_MACHINES = ("provision_control_plane", "provision_workers")
_RELEASE_MACHINES = ("erase_workers", "erase_control_plane", "release_machines")
_cluster_action = partial(Action, undo_steps=("halt_machines",), lane=None, subject="cluster")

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
            needs_bmc=True,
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
            undo_steps=("abort", "unset_image"),
            allowed_from=(PROVISIONED, FAILED),
            ends_in=PROVISIONED,
            needs_bmc=True,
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
            needs_bmc=True,
            erases_disks=True,
            changes_power=True,
        ),
        Action(
            "power",
            "Power",
            "Turns the machine on or off, or reboots it.",
            steps=("prepare", "power"),
            allowed_from=(ENROLLED, AVAILABLE, PROVISIONED, FAILED),
            needs_bmc=True,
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
            "adopt",
            "Adopt",
            "Takes charge of a running machine, or of a node as it stands. No inspection, cleaning or reboot.",
            steps=(*_BUILD_NODE, "release"),
            undo_steps=("drop_copy",),
            in_maintenance=True,
            on_watched=True,
        ),
        Action(
            "migrate",
            "Migrate",
            "Moves the host to another Ironic. Writes nothing to the machine.",
            steps=(*DRY_RUN_STEPS, "fence_source", *_BUILD_NODE[1:], "remove_source", "release"),
            undo_steps=("drop_copy", "unfence_source"),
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
        Action(
            "rehome",
            "Fail over",
            "Rebuilds the node on another Ironic, from Ironyard's records alone.",
            steps=(*_BUILD_NODE, "remove_source", "release"),
            undo_steps=("drop_copy",),
            in_maintenance=True,
            internal=True,
        ),
        Action(
            "restore_node",
            "Recover",
            "Rebuilds a node that its Ironic has lost, from Ironyard's records alone.",
            steps=(*_BUILD_NODE, "release"),
            undo_steps=("drop_copy",),
            in_maintenance=True,
            internal=True,
        ),
        Action(
            "drain",
            "Drain",
            "Migrates every managed host away, and stops the Ironic from accepting new ones. Writes to no machine.",
            steps=("move_hosts",),
            undo_steps=("stop_batch",),
            lane=None,
            subject="ironic",
        ),
        Action(
            "failover",
            "Fail over",
            "Once the Ironic is fenced, rebuilds its hosts' nodes on its standby. Writes to no machine.",
            steps=("check_standby", "fence", "interrupt", "move_hosts"),
            undo_steps=("stop_batch",),
            lane=None,
            subject="ironic",
        ),
        Action(
            "recover",
            "Recover",
            "Rebuilds the nodes and ports that the Ironic has lost. Writes to no machine.",
            steps=("restore_hosts",),
            undo_steps=("stop_batch",),
            lane=None,
            subject="ironic",
        ),
        _cluster_action(
            "provision_cluster",
            "Provision",
            "Writes the image to each machine that runs nothing yet: the control plane first, then the workers.",
            steps=("enroll_machines", "clean_machines", *_PROVISION_MACHINES),
            erases_disks=True,
            changes_power=True,
        ),
        _cluster_action(
            "scale_cluster",
            "Scale",
            "Provisions more machines, or erases and releases some, keeping the balance.",
            steps=(*_PROVISION_MACHINES, *_RELEASE_MACHINES),
            erases_disks=True,
            changes_power=True,
        ),
        _cluster_action(
            "replace_machine",
            "Replace",
            "Provisions a free host from the same failure domain, and then releases the old one.",
            steps=(*_PROVISION_MACHINES, *_RELEASE_MACHINES),
            erases_disks=True,
            changes_power=True,
        ),
        _cluster_action(
            "stop_cluster",
            "Stop",
            "Shuts down the workers, and then the control plane.",
            steps=("stop_workers", "stop_control_plane"),
            changes_power=True,
        ),
        _cluster_action(
            "start_cluster",
            "Start",
            "Powers on the control plane, and then the workers.",
            steps=("start_control_plane", "start_workers"),
            changes_power=True,
        ),
        _cluster_action(
            "adopt_cluster",
            "Adopt",
            "Takes charge of its running machines that are not managed yet. No inspection, cleaning or reboot.",
            steps=("adopt_machines",),
        ),
        _cluster_action(
            "delete_cluster",
            "Delete",
            "Releases every machine and removes the cluster. If asked, it erases them, the workers first.",
            steps=_RELEASE_MACHINES,
            erases_disks=True,
            changes_power=True,
        ),
    )
}
CLUSTER_ACTIONS = {kind: each for kind, each in ACTIONS.items() if each.subject == "cluster"}
HOST_ACTIONS = {kind: each for kind, each in ACTIONS.items() if each.subject == "host" and not each.internal}
IRONIC_ACTIONS = {kind: each for kind, each in ACTIONS.items() if each.subject == "ironic"}


def planned_steps(action: Action, host: Host | None, params: dict[str, Any]) -> tuple[str, ...]:
    if params.get("dry_run"):
        return DRY_RUN_STEPS
    if action.kind == "provision" and host and host.agent_only:
        return action.steps + AGENT_ONLY_STEPS
    return CLAIM_STEPS if action.kind == "adopt" and host and host.ironic_id else action.steps


def refusal(actor: Actor, action: Action, host: Host, *, for_cluster: bool = False) -> IronyardError | None:
    """Why the actor may not ask this of the host now, or None. `inventory.quorum` has one more check."""
    refused = actor.lacks(action.role, host.site) or _owned(actor, action, host) or _busy(action, host)
    refused = refused or state_refusal(action, host)
    if not refused and action.kind == "provision" and host.cluster_id and not for_cluster:
        return Conflict(
            f"{host} is reserved for a cluster. Provision the cluster, or release the host.", code="reserved"
        )
    return refused


def _owned(actor: Actor, action: Action, host: Host) -> Conflict | None:
    """Moving a host, maintenance and accepting drift go against nothing that a resource says."""
    fights = (
        action.changes_power or action.kind in ("enroll", "forget") or (action.kind == "adopt" and not host.managed)
    )
    if not fights or actor.for_resources or not (host.resource and host.resource.in_charge):
        return None
    return Conflict(
        f"{host.resource} decides this for {host}. Change the resource, or pause it to act here.",
        code="owned_by_resource",
    )


def _busy(action: Action, host: Host) -> Conflict | None:
    if host.operation is None or action.kind == "forget":
        return None
    return Conflict(
        f"{host} is busy with {host.operation.kind} operation {host.operation.pk}. Wait for it, or cancel it.",
        code="operation_open",
    )


def state_refusal(action: Action, host: Host) -> Conflict | None:
    """The part of the check that is made again at admission."""
    if host.state == DISCOVERED and action.kind not in ("enroll", "forget") and not (host.managed and action.moves):
        return Conflict(f"{host} is only discovered. Enroll it first.", code="wrong_state")
    if host.watched and not action.on_watched:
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
    if host.marked_running and action.kind == "enroll":
        return Conflict(f"{host} is marked as running, so it can only be adopted.", code="running")
    if host.agent_only and action.needs_bmc:
        return Conflict(f"{host} has no BMC credentials, which {action.kind} needs. Set them.", code="no_credentials")
    gives_it_a_node = action.kind in ("enroll", "adopt") and not host.ironic_id
    if (action.changes_power or gives_it_a_node) and (refused := duplicate_refusal(host)):
        return refused
    # A discovered node gets its BMC when it is enrolled.
    if (gives_it_a_node or action.kind == "enroll") and (refused := look_alike_refusal(host)):
        return refused
    return _adoption_refusal(host) if action.kind == "adopt" and host.ironic_id else _node_refusal(action, host)


def _drift(host: Host, kind: DriftKind) -> Drift | None:
    return next((drift for drift in drift_of(host) if drift.kind == kind), None)


def sighting_of(host: Host, named: Ironic | None = None) -> Drift | None:
    """The node that an Ironic of its site made on discovering a new host's machine. Enrolling claims it."""
    seen = (drift for drift in drift_of(host) if drift.kind == DriftKind.DISCOVERED)
    return next((each for each in seen if each.ironic.site_id == host.site_id and named in (None, each.ironic)), None)


def duplicate_refusal(host: Host) -> Conflict | None:
    """Whatever is done to this host would also be done to a machine that someone else counts on."""
    if host.twin:
        return Conflict(f"{host} is the same machine as {host.twin}. Forget one of them first.", code="duplicate")
    if drift := _drift(host, DriftKind.DUPLICATE):
        return Conflict(f"{drift.detail} Remove that node, or forget this host, first.", code="duplicate")
    return None


def _node_refusal(action: Action, host: Host) -> Conflict | None:
    if host.ironic_id:
        return None
    if action.kind == "migrate":
        return Conflict(f"{host} is in no Ironic yet. Enroll or adopt it first.", code="wrong_state")
    if action.kind == "enroll" and sighting_of(host):
        return None
    if action.kind in ("enroll", "adopt") and not (host.bmc_address and host.has_bmc_credentials):
        return Conflict(f"{host} needs a BMC address, user name and password. Set them first.", code="no_credentials")
    return None


def _adoption_refusal(host: Host) -> Conflict | None:
    """A managed host can be adopted again, to accept what someone did to its node."""
    runs_after_all = host.state == FAILED and host.node_state == "active"
    changed = not node_states.agrees(host.state, host.node_state or "") or _drift(host, DriftKind.CHANGED)
    if host.managed and not (runs_after_all or (host.node_state and changed)):
        return Conflict(f"{host} is managed already, and its node is as recorded.", code="wrong_state")
    return None


def ironic_refusal(actor: Actor, action: Action, ironic: Ironic) -> IronyardError | None:
    """Why the actor may not ask this of the Ironic now, or None. A failover supersedes a drain or a recovery."""
    if lacking := actor.lacks_any(action.role, ironic.sites):
        return lacking
    other = ironic.operations.filter(subject_type="ironic", state__in=OPEN_STATES).first()
    if other and (action.kind != "failover" or other.kind == "failover"):
        detail = f"{ironic} is busy with {other.kind} operation {other.pk}. Wait for it, or cancel it."
        return Conflict(detail, code="operation_open")
    return None
