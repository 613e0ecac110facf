"""The rows of the action table, in the order in which they are offered. `kinds.Action` explains the fields of a row.

Other code reads them through `actions`.
"""

from functools import partial

from inventory.models import HostState, StandbyMode
from inventory.policy.bmc_accounts import rotation_refusal, verification_refusal
from inventory.policy.configuration_actions import CONFIGURATION_ACTIONS
from inventory.policy.configuration_checks import pending_change_refusal
from inventory.policy.erasure_actions import RETIRE, plan_erasure
from inventory.policy.kinds import Action, Lane, Request, Source, When
from inventory.policy.onboarding import ONBOARD
from inventory.policy.rescue_actions import RESCUE_ACTIONS, power_refusal
from inventory.policy.steps import FENCE_BMC, MINUTE, SWITCH_COPIES, StepDefinition
from inventory.serializers import params

_DEPLOY = ("check_deployment", "prepare", "set_image", "deploy")
_BUILD_NODE = ("preflight", "copy_node", "verify_copy", "adopt_copy", "switch_owner")
CLAIM_STEPS = ("take_charge", "mark_node")
AGENT_ONLY_STEPS = ("restart",)
DRY_RUN_STEPS = ("read_source", "preflight")
_PROVISION_MACHINES = ("provision_control_plane", "provision_workers")
_RELEASE_MACHINES = ("erase_workers", "erase_control_plane", "release_machines")
_EVERY_DISK, _ROOT_DISK = "erases every disk", "overwrites the root disk"

NEW, DISCOVERED, ENROLLED, AVAILABLE, PROVISIONED, FAILED, RETIRED = HostState

# These kinds write nothing to any machine.
_harmless = partial(
    Action,
    undo_steps=(),
    params=params.NoParams,
    allowed_from=(NEW, DISCOVERED, ENROLLED, AVAILABLE, PROVISIONED, FAILED),
    needs_bmc=False,
    erases_disks=False,
    changes_power=False,
    metal3_state="",
)
_password_action = partial(
    _harmless,
    undo_steps=("settle_bmc_password",),
    lane=Lane.QUICK,
    in_maintenance=True,
    on_discovered=True,
    needs_bmc=True,
    resolves_failures=False,
)
_harmless_step = partial(StepDefinition, touches_machine=False)
_ironic_action = partial(_harmless, lane=None, subject="ironic")
_cluster_action = partial(Action, undo_steps=("halt_machines",), lane=None, subject="cluster")


def _plan_provision(request: Request) -> tuple[str, ...]:
    return request.action.steps + (AGENT_ONLY_STEPS if request.host and request.host.agent_only else ())


def _plan_recovery(request: Request) -> tuple[str, ...]:
    """Fence first if the Ironic had another URL, where it may still run."""
    return (("fence",) if request.ironic and request.ironic.former_urls else ()) + request.action.steps


def _plan_failover(request: Request) -> tuple[str, ...]:
    """Switch to a warm standby's copies once the old Ironic is fenced, and then move the hosts that are left."""
    *fencing, moving = request.action.steps
    is_warm = request.ironic and request.ironic.standby_mode == StandbyMode.WARM
    return (*fencing, SWITCH_COPIES, moving) if is_warm else request.action.steps


def _plan_rehoming(request: Request) -> tuple[str, ...]:
    """Fence at the BMC once the target is checked, so that the new node is built with the new credentials."""
    preflight, *rest = request.action.steps
    return (preflight, FENCE_BMC, *rest) if request.params.get(FENCE_BMC) else request.action.steps


ACTION_ROWS = (
    _harmless(
        "enroll",
        "Enroll",
        "Registers the host with an Ironic and verifies its BMC. Writes nothing to the machine.",
        steps=("register", "verify"),
        allowed_from=(NEW, DISCOVERED, RETIRED),
        ends_in=ENROLLED,
        params=params.EnrollParams,
        rolls_out=False,
        on_discovered=True,
        icon="link",
        metal3_history="register",
    ),
    Action(
        "inspect",
        "Inspect",
        "Reads the hardware. With the agent, this boots the machine. Erases nothing.",
        steps=("prepare", "inspect", "store_hardware", "restore_state"),
        undo_steps=("abort", "undo_inspect"),
        allowed_from=(ENROLLED, AVAILABLE),
        params=params.InspectParams,
        erases_disks=False,
        takes_down=False,
        restarts=False,
        leaves_node_in=("manageable", "inspecting", "inspect wait", "inspect failed"),
        icon="magnifying-glass",
        metal3_state="inspecting",
        metal3_history="inspect",
    ),
    Action(
        "clean",
        "Clean",
        "Erases every disk and makes the host available.",
        steps=("prepare", "erase"),
        undo_steps=("abort", "release_node"),
        allowed_from=(ENROLLED, AVAILABLE, FAILED),
        ends_in=AVAILABLE,
        erases_disks=True,
        plan=plan_erasure,
        params=params.CleanParams,
        needs_bmc=False,
        restarts=False,
        icon="sparkles",
        data_loss=_EVERY_DISK,
    ),
    Action(
        "provision",
        "Provision",
        "Writes an image over the root disk and boots it.",
        steps=_DEPLOY,
        undo_steps=("abort", "release_node"),
        allowed_from=(AVAILABLE, FAILED),
        ends_in=PROVISIONED,
        erases_disks=True,
        plan=_plan_provision,
        params=params.ProvisionParams,
        needs_bmc=False,
        restarts=False,
        icon="arrow-down-tray",
        data_loss=_ROOT_DISK,
        metal3_state="provisioning",
        metal3_history="provision",
    ),
    Action(
        "rebuild",
        "Rebuild",
        "Writes an image over the root disk of a running host. Other disks are untouched.",
        steps=_DEPLOY,
        undo_steps=("abort", "unset_image", "release_node"),
        allowed_from=(PROVISIONED, FAILED),
        ends_in=PROVISIONED,
        erases_disks=True,
        params=params.DeployParams,
        keeps_deployment=True,
        icon="arrow-path-rounded-square",
        data_loss=_ROOT_DISK,
        metal3_state="",
    ),
    Action(
        "deprovision",
        "Deprovision",
        "Stops the running system, erases every disk and makes the host available.",
        steps=("prepare", "erase"),
        undo_steps=("abort", "release_node"),
        allowed_from=(PROVISIONED, FAILED),
        ends_in=AVAILABLE,
        erases_disks=True,
        plan=plan_erasure,
        params=params.CleanParams,
        restarts=False,
        icon="arrow-uturn-left",
        data_loss=_EVERY_DISK,
        metal3_state="deprovisioning",
        metal3_history="deprovision",
    ),
    Action(
        "power",
        "Power",
        "Turns the machine on or off, or reboots it.",
        steps=("prepare", "power"),
        allowed_from=(ENROLLED, AVAILABLE, PROVISIONED, FAILED),
        lane=Lane.QUICK,
        undo_steps=(),
        params=params.PowerParams,
        in_rescue=True,
        refuses_params=power_refusal,
        erases_disks=False,
        power_only=True,
        takes_down=When("action", ("off", "soft_off", "reboot")),
        restarts=When("action", ("on", "reboot")),
        icon="power",
        title_suffix=lambda given: f": {given['action'].replace('_', ' ')}" if "action" in given else "",
        resolves_failures=False,
        metal3_state="",
    ),
    *CONFIGURATION_ACTIONS,
    *RESCUE_ACTIONS,
    _harmless(
        "maintenance",
        "Maintenance",
        "While it is on, other operations are refused, so that technicians can work on the machine.",
        steps=("set_maintenance",),
        lane=Lane.QUICK,
        in_maintenance=True,
        params=params.MaintenanceParams,
        takes_down=When("on", (True,)),
        icon="wrench",
        title_suffix=lambda given: " on" if given.get("on") else " off",
        resolves_failures=False,
    ),
    _password_action(
        "rotate_bmc_password",
        "Rotate password",
        "Changes the password on the BMC, and for every host that shares its account. Nothing is rebooted.",
        steps=("change_bmc_password", "end_bmc_sessions", "push_bmc_password"),
        own_steps=(
            _harmless_step("change_bmc_password", "Change the password and verify it", 30 * MINUTE),
            _harmless_step("end_bmc_sessions", "End the old sessions"),
            _harmless_step("push_bmc_password", "Update the nodes and Secrets", outlasts_outage=True),
            _harmless_step(
                "settle_bmc_password",
                "Find out which password holds",
                undoes=("change_bmc_password", "verify_bmc_password"),
            ),
        ),
        params=params.RotatePasswordParams,
        refuses=rotation_refusal,
        icon="key",
        noun="password rotation",
        warning="Whatever else signs in with this account stops working, and older backups hold a dead password.",
    ),
    _password_action(
        "verify_bmc_password",
        "Verify password",
        "Tries a password on the BMC, and stores it only if it works. The BMC's account stays as it is.",
        steps=("verify_bmc_password", "push_bmc_password"),
        own_steps=(_harmless_step("verify_bmc_password", "Sign in to the BMC"),),
        params=params.VerifyPasswordParams,
        refuses=verification_refusal,
        icon="check-badge",
        noun="password check",
    ),
    _harmless(
        "adopt",
        "Adopt",
        "Takes charge of a running machine, or of a node as it stands. No inspection, cleaning or reboot.",
        steps=(*_BUILD_NODE, "release"),
        undo_steps=("drop_copy",),
        in_maintenance=True,
        on_watched=True,
        plan=lambda request: CLAIM_STEPS if request.host and request.host.ironic_id else request.action.steps,
        params=params.AdoptParams,
        rolls_out=False,
        adopts=True,
        icon="flag",
        metal3_history="register",
    ),
    _harmless(
        "migrate",
        "Migrate",
        "Moves the host to another Ironic. Writes nothing to the machine.",
        steps=(*DRY_RUN_STEPS, "fence_source", *_BUILD_NODE[1:], "remove_source", "release"),
        undo_steps=("drop_copy", "unfence_source"),
        in_maintenance=True,
        plan=lambda request: DRY_RUN_STEPS if request.params.get("dry_run") else request.action.steps,
        params=params.MigrateParams,
        refuses=pending_change_refusal,
        source=Source.LIVE,
        routing_reason="Migrated from {source} by {actor}.",
        icon="arrow-right-circle",
        title_suffix=lambda given: ": dry run" if given.get("dry_run") else "",
    ),
    RETIRE,
    ONBOARD,
    _harmless(
        "forget",
        "Forget",
        "Removes the record now, and its node when the Ironic answers. The machine is left alone.",
        steps=("remove_node",),
        allowed_from=tuple(HostState),
        lane=None,
        in_maintenance=True,
        on_watched=True,
        cancellable=False,
        params=params.ForgetParams,
        rolls_out=False,
        on_discovered=True,
        preempts=True,
        removes_subject=True,
        icon="archive-box-x-mark",
    ),
    _harmless(
        "rehome",
        "Fail over",
        "Rebuilds the node on another Ironic, from Ironyard's records alone.",
        steps=(*_BUILD_NODE, "remove_source", "release"),
        undo_steps=("drop_copy",),
        lane=Lane.RECOVERY,
        in_maintenance=True,
        internal=True,
        preempts=True,
        plan=_plan_rehoming,
        source=Source.FENCED,
        routing_reason="Failed over from {source} by {actor}.",
    ),
    _harmless(
        "restore_node",
        "Recover",
        "Rebuilds a node that its Ironic has lost, from Ironyard's records alone.",
        steps=(*_BUILD_NODE, "release"),
        undo_steps=("drop_copy",),
        lane=Lane.RECOVERY,
        in_maintenance=True,
        internal=True,
        source=Source.EMPTY,
    ),
    _ironic_action(
        "drain",
        "Drain",
        "Migrates every managed host away, and stops the Ironic from accepting new ones. Writes to no machine.",
        steps=("move_hosts",),
        undo_steps=("stop_batch",),
        params=params.DrainParams,
        source=Source.LIVE,
        host_kind="migrate",
        may_route=True,
        icon="arrow-right-start-on-rectangle",
    ),
    _ironic_action(
        "failover",
        "Fail over",
        "Once the Ironic is fenced, rebuilds its hosts' nodes on its standby. Powers and erases no machine.",
        steps=("check_standby", "fence", "interrupt", "move_hosts"),
        undo_steps=("stop_batch",),
        plan=_plan_failover,
        params=params.FailoverParams,
        priority=1,
        source=Source.FENCED,
        host_kind="rehome",
        icon="lifebuoy",
    ),
    _ironic_action(
        "recover",
        "Recover",
        "Rebuilds the nodes and ports that the Ironic has lost. Writes to no machine.",
        steps=("restore_hosts",),
        undo_steps=("stop_batch",),
        plan=_plan_recovery,
        source=Source.EMPTY,
        host_kind="restore_node",
        icon="arrow-path-rounded-square",
        noun="recovery",
    ),
    _ironic_action(
        "drill",
        "Drill",
        "Proves a failover with copies on its standby, and removes them. Moves no host, and writes to no machine.",
        steps=("check_standby", "list_hosts", "drill_hosts"),
        undo_steps=("drop_drill_copies",),
        params=params.DrillParams,
        priority=-1,
        icon="clipboard-document-check",
    ),
    _cluster_action(
        "provision_cluster",
        "Provision",
        "Writes the image to each machine that runs nothing yet: the control plane first, then the workers.",
        steps=("enroll_machines", "clean_machines", *_PROVISION_MACHINES),
        erases_disks=True,
        params=params.PreflightParams,
        icon="arrow-down-tray",
    ),
    _cluster_action(
        "scale_cluster",
        "Scale",
        "Provisions more machines, or erases and releases some, keeping the balance.",
        steps=(*_PROVISION_MACHINES, *_RELEASE_MACHINES),
        erases_disks=True,
        params=params.ScaleParams,
        resizes=True,
        icon="arrows-pointing-out",
    ),
    _cluster_action(
        "replace_machine",
        "Replace",
        "Provisions a free host from the same failure domain, and then releases the old one.",
        steps=(*_PROVISION_MACHINES, *_RELEASE_MACHINES),
        erases_disks=True,
        params=params.ReplaceParams,
        on_one_machine=True,
        icon="arrows-right-left",
    ),
    _cluster_action(
        "stop_cluster",
        "Stop",
        "Shuts down the workers, and then the control plane.",
        steps=("stop_workers", "stop_control_plane"),
        params=params.StopClusterParams,
        erases_disks=False,
        power_only=True,
        ends_quorum=True,
        icon="stop",
    ),
    _cluster_action(
        "start_cluster",
        "Start",
        "Powers on the control plane, and then the workers.",
        steps=("start_control_plane", "start_workers"),
        params=params.NoParams,
        erases_disks=False,
        power_only=True,
        icon="play",
    ),
    _cluster_action(
        "adopt_cluster",
        "Adopt",
        "Takes charge of its running machines that are not managed yet. No inspection, cleaning or reboot.",
        steps=("adopt_machines",),
        params=params.AdoptClusterParams,
        erases_disks=False,
        changes_power=False,
        adopts=True,
        icon="flag",
    ),
    _cluster_action(
        "delete_cluster",
        "Delete",
        "Releases every machine and removes the cluster. If asked, it erases them, the workers first.",
        steps=_RELEASE_MACHINES,
        erases_disks=True,
        params=params.DeleteClusterParams,
        removes_subject=True,
        ends_quorum=True,
        icon="trash",
    ),
)
