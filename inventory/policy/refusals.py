"""These checks say why an action may not be asked of a host or an Ironic now."""

from inventory.base.errors import Conflict, IronyardError
from inventory.models import OPEN_STATES, Drift, DriftKind, Host, Ironic, Operation, Role, drift_of
from inventory.nodes.node_fields import HELD, MOVING, WARM_COPY
from inventory.policy.access import Actor
from inventory.policy.action_rows import DISCOVERED, FAILED
from inventory.policy.actions import ACTIONS, RECOVERY_MOVES
from inventory.policy.clusters.protection import protection_refuses
from inventory.policy.drift import node_agrees
from inventory.policy.duplicate_bmcs import duplicate_bmc_refusal
from inventory.policy.kinds import Action, Params
from inventory.policy.moves.deferral import deferred_request, recovery_of
from inventory.policy.moves.moved_nodes import second_node_refusal

IN_MAINTENANCE = "in_maintenance"
# With these params, a host is refused only for what no choice in the action's dialog can change.
ANY_CHOICE: Params = {IN_MAINTENANCE: True}


def refusal(
    actor: Actor,
    action: Action,
    host: Host,
    *,
    params: Params | None = None,
    for_cluster: bool = False,
    plan: Params | None = None,
) -> IronyardError | None:
    """Say why the actor may not ask this of the host now, if so. `clusters.quorum` has one more check."""
    refused = actor.lacks(action.role, host.site) or _owned(actor, action, host) or _busy(action, host)
    refused = refused or state_refusal(action, host, params, plan)
    if not refused and action.takes_free_host and host.cluster_id and not for_cluster:
        return Conflict(
            f"{host} is reserved for a cluster. Provision the cluster, or release the host.", code="reserved"
        )
    return refused or _allocated(actor, action, host)


def _allocated(actor: Actor, action: Action, host: Host) -> Conflict | None:
    """Keep an allocated host for its owner, for whoever reserved it, and for its site's admins."""
    if not (action.takes_free_host and host.allocation) or actor.may(Role.ADMIN, host.site_id):
        return None
    if actor.name in (host.allocation.owner, host.allocation.actor):
        return None
    return Conflict(
        f"{host} is reserved by the allocation {host.allocation}. Ask its owner, or choose a free host.",
        code="reserved",
    )


def _owned(actor: Actor, action: Action, host: Host) -> Conflict | None:
    """Refuse what only the host's BareMetalHost may decide.

    Moves, maintenance and accepting drift are not among that.
    """
    accepts_drift = action.adopts and host.managed
    fights = action.changes_power or action.removes_subject or (action.onboards and not accepts_drift)
    if not fights or actor.for_resources or not (host.resource and host.resource.in_charge):
        return None
    return Conflict(
        f"{host.resource} decides this for {host}. Change the resource, or pause it to act here.",
        code="owned_by_resource",
    )


def _busy(action: Action, host: Host) -> Conflict | None:
    if host.operation is None or action.removes_subject:
        return None
    other: Operation | None = host.operation
    # A failover's or a recovery's move may be open together with one request that waits for it.
    if action.kind in RECOVERY_MOVES:
        other = None if host.operation.deferred_by_id else other
    elif host.operation.kind in RECOVERY_MOVES and recovery_of(host):
        other = deferred_request(host)
    if other is None:
        return None
    return Conflict(
        f"{host} is busy with {other.kind} operation {other.pk}. Wait for it, or cancel it.", code="operation_open"
    )


def overrides_maintenance(action: Action, params: Params, reason: str) -> bool:
    """Return whether the request goes ahead in maintenance. That which keeps a second Ironic off the machine holds."""
    return (
        bool(params.get(IN_MAINTENANCE)) and reason not in (HELD, MOVING, WARM_COPY) and action.accepts(IN_MAINTENANCE)
    )


def rescue_refusal(action: Action, host: Host) -> Conflict:
    return Conflict(f"{host} is in rescue, where {action.name} does not work. Unrescue it first.", code="in_rescue")


def state_refusal(
    action: Action, host: Host, params: Params | None = None, plan: Params | None = None
) -> Conflict | None:
    """Return why the host's state forbids the action, or None. Admission repeats this part of the check."""
    if host.state == DISCOVERED and not action.on_discovered and not (host.managed and action.moves):
        return Conflict(f"{host} is only discovered. Enroll it first.", code="wrong_state")
    if host.watched and not action.on_watched:
        return Conflict(f"{host} is someone else's node, which Ironyard only watches.", code="not_managed")
    if refused := second_node_refusal(action.kind, host):
        return refused
    if host.state not in action.allowed_from:
        allowed = " or ".join(action.allowed_from)
        return Conflict(
            f"{host} is {host.state}, and {action.kind} needs a host that is {allowed}.", code="wrong_state"
        )
    params = params or {}
    if host.maintenance and not (
        action.in_maintenance or overrides_maintenance(action, params, host.maintenance_reason)
    ):
        reason = f" ({host.maintenance_reason})" if host.maintenance_reason else ""
        return Conflict(f"{host} is in maintenance{reason}. Turn maintenance off first.", code="in_maintenance")
    if action.always_erases and protection_refuses(host, plan):
        return Conflict(f"{host} is protected, and {action.kind} erases disks. Unprotect it first.", code="protected")
    if host.in_rescue and not action.works_in_rescue:
        return rescue_refusal(action, host)
    if host.marked_running and action.registers_node:
        return Conflict(f"{host} is marked as running, so it can only be adopted.", code="running")
    if host.agent_only and action.needs_bmc:
        return Conflict(f"{host} has no BMC credentials, which {action.kind} needs. Set them.", code="no_credentials")
    if action.refuses and (refused := action.refuses(host)):
        return refused
    if action.refuses_params and (refused := action.refuses_params(host, params)):
        return refused
    gives_it_a_node = action.onboards and not host.ironic_id
    if (action.changes_power or gives_it_a_node) and (refused := duplicate_refusal(host)):
        return refused
    # A discovered node gets its BMC when it is enrolled.
    if (gives_it_a_node or action.registers_node) and (refused := duplicate_bmc_refusal(host)):
        return refused
    return _adoption_refusal(host) if action.adopts and host.ironic_id else _node_refusal(action, host)


def _drift(host: Host, kind: DriftKind) -> Drift | None:
    return next((drift for drift in drift_of(host) if drift.kind == kind), None)


def discovered_node_of(host: Host, named: Ironic | None = None) -> Drift | None:
    """Return the drift of the node that an Ironic of its site made on discovering this machine. Enrolling claims it."""
    seen = (drift for drift in drift_of(host) if drift.kind == DriftKind.DISCOVERED)
    return next((each for each in seen if each.ironic.site_id == host.site_id and named in (None, each.ironic)), None)


def duplicate_refusal(host: Host) -> Conflict | None:
    """Refuse a host whose machine another host or node also has, since an operation would hit that one too."""
    if host.twin:
        return Conflict(f"{host} is the same machine as {host.twin}. Forget one of them first.", code="duplicate")
    if drift := _drift(host, DriftKind.DUPLICATE):
        return Conflict(f"{drift.detail} Remove that node, or forget this host, first.", code="duplicate")
    return None


def _node_refusal(action: Action, host: Host) -> Conflict | None:
    if host.ironic_id:
        return None
    if action.needs_source:
        return Conflict(f"{host} is in no Ironic yet. Enroll or adopt it first.", code="wrong_state")
    if action.registers_node and discovered_node_of(host):
        return None
    if action.onboards and not (host.bmc_address and host.has_bmc_credentials):
        return Conflict(f"{host} needs a BMC address, user name and password. Set them first.", code="no_credentials")
    return None


def _adoption_refusal(host: Host) -> Conflict | None:
    """Refuse to adopt a managed host again, unless that would accept what someone did to its node."""
    runs_after_all = host.state == FAILED and host.node_state == "active"
    changed = not node_agrees(host.state, host.node_state or "") or _drift(host, DriftKind.CHANGED)
    changed = changed or _drift(host, DriftKind.BOOT_MODE)
    if host.managed and not (runs_after_all or (host.node_state and changed)):
        return Conflict(f"{host} is managed already, and its node is as recorded.", code="wrong_state")
    return None


def ironic_refusal(actor: Actor, action: Action, ironic: Ironic) -> IronyardError | None:
    """Return why the actor may not ask this of the Ironic now, or None.

    A failover supersedes a drain or a recovery, and each of the three supersedes a drill.
    """
    if lacking := actor.lacks_any(action.role, ironic.sites):
        return lacking
    other = ironic.operations.filter(subject_type="ironic", state__in=OPEN_STATES).first()
    if other and ACTIONS[other.kind].priority >= action.priority:
        detail = f"{ironic} is busy with {other.kind} operation {other.pk}. Wait for it, or cancel it."
        return Conflict(detail, code="operation_open")
    if action.needs_source and (ironic.lost_database or ironic.empty_at_new_url):
        way_out = "Recover it first" if ironic.lost_database else "Check its URL, recover it"
        return Conflict(
            f"{ironic} has none of its nodes, and a drain needs them. {way_out}, or fail it over.", code="node_missing"
        )
    return None
