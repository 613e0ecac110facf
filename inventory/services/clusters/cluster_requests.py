"""Validates a request for a cluster, and decides which hosts it will touch.

Each planner returns the operation's `plan`: the ids of the hosts to `provision` and to `release`. No step touches any
other host, except to power or adopt it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from inventory.base.errors import Conflict, InvalidInput, IronyardError
from inventory.formats.ignition import FILE_NAMES, ignition_problem
from inventory.models import Cluster, ClusterState, Host, HostState, Role, Spread
from inventory.policy.access import Actor
from inventory.policy.clusters import topology
from inventory.policy.clusters.placement import CONTROL_PLANE, ROLES, Member, keeps_quorum
from inventory.policy.clusters.quorum import OVERRIDE, quorum_refusal
from inventory.policy.kinds import Action
from inventory.services.clusters import reservations
from inventory.services.clusters.cluster_records import busy_refusal
from inventory.services.clusters.config_drives import config_drives

Params = dict[str, Any]
HostLists = dict[str, list[Host]]
Planner = Callable[[Actor, Cluster, Params], HostLists]
_PLANNERS: dict[str, Planner] = {}


def _plans(kind: str) -> Callable[[Planner], Planner]:
    """Register the decorated function as the one that checks a request of this kind and chooses its hosts."""
    return lambda planner: _PLANNERS.setdefault(kind, planner)


def cluster_refusal(actor: Actor, action: Action, cluster: Cluster) -> IronyardError | None:
    """Return why the actor may not ask this of the cluster now, whatever the params, or None."""
    if refused := actor.lacks_any(Role.OPERATOR, cluster.sites) or busy_refusal(cluster):
        return refused
    if cluster.state == ClusterState.STOPPED and "provision_workers" in action.steps:
        return Conflict(f"{cluster} is stopped, so no machine could join it. Start it first.", code="wrong_state")
    if action.power_only and not cluster.hosts.filter(machine__joined=True).exists():
        return Conflict(f"No machine of {cluster} has been provisioned yet.", code="wrong_state")
    return None


def make_plan(actor: Actor, action: Action, cluster: Cluster, params: Params) -> dict[str, Any]:
    """Return the operation's plan, or raise a refusal. The caller holds `Lock.PLACEMENT`, and saves the cluster."""
    if refused := cluster_refusal(actor, action, cluster):
        raise refused
    before = {"counts_before": dict(cluster.wanted)} if action.resizes else {}
    lists = _PLANNERS[action.kind](actor, cluster, params) if action.kind in _PLANNERS else {}
    if hosts := lists.get("provision"):
        _fix_config_drives(cluster, hosts)
    image = {"image": cluster.image.name} if cluster.image else {}
    ids = {name: [str(host.pk) for host in hosts] for name, hosts in lists.items()}
    return ids | image | before | {"user": actor.user_id}


def unprovisioned(cluster: Cluster) -> list[Host]:
    """Return the hosts that `provision_cluster` would erase."""
    # A failed host whose node is active may be serving. Adopting it says that it is.
    return [h for h in topology.hosts_of(cluster) if not (h.running or h.watched or h.node_state == "active")]


@_plans("provision_cluster")
def _provision(actor: Actor, cluster: Cluster, params: Params) -> HostLists:
    replaced = set(cluster.hosts.values_list("machine__replaces", flat=True))
    if hosts := [host for host in unprovisioned(cluster) if host.pk not in replaced]:
        return {"provision": hosts}
    raise Conflict(
        f"Every machine of {cluster} runs a system. Adopt, rebuild or replace any that is failed.", code="wrong_state"
    )


@_plans("scale_cluster")
def _scale(actor: Actor, cluster: Cluster, params: Params) -> HostLists:
    cluster.control_plane = params.get("control_plane", cluster.control_plane)
    cluster.workers = params.get("workers", cluster.workers)
    members = {str(host.pk): host for host in topology.hosts_of(cluster)}
    if not cluster.control_plane and (not cluster.workers or any(h.role == CONTROL_PLANE for h in members.values())):
        raise InvalidInput({"params.control_plane": ["That would be the end of the cluster. Delete it instead."]})
    proposed = reservations.reserve(actor, cluster).releases
    # A retry names hosts that have left since.
    named = [members[key] for key in dict.fromkeys(params.get("release", [])) if key in members]
    _check_releases(cluster, list(members.values()), proposed, named, params)
    new_hosts = [host for host in unprovisioned(cluster) if host.state == HostState.AVAILABLE and host not in named]
    new_hosts = [host for host in new_hosts if not host.machine.joined]
    reserved = [host for host in new_hosts if str(host.pk) not in members]
    provision = new_hosts if cluster.state == ClusterState.RUNNING else []
    return {"provision": provision, "release": named, "reserved": reserved}


def _check_releases(
    cluster: Cluster, members: list[Host], proposed: list[Member], named: list[Host], params: Params
) -> None:
    """Refuse the named hosts unless as many go as proposed, and the spread is no worse."""

    def left_after(going: set[str], role: str) -> Counter[Any]:
        return Counter(topology.domain_of(h) for h in members if h.role == role and str(h.pk) not in going)

    for role in ROLES:
        best, asked = left_after({m.id for m in proposed}, role), left_after({str(h.pk) for h in named}, role)
        less_even = sorted(asked.values(), reverse=True) > sorted(best.values(), reverse=True)
        if asked.total() != best.total() or (less_even and cluster.spread == Spread.STRICT):
            listed = ", ".join(f"{each.name} ({each.id})" for each in proposed) or "no host"
            cause = "The hosts named would leave it uneven. " if asked.total() == best.total() else ""
            raise Conflict(
                f"{cause}Scaling {cluster} so would release {listed}. Nothing was changed. To go ahead, ask again "
                'with their ids in "release".',
                code="release_unconfirmed",
            )
        shrinks = role == CONTROL_PLANE and any(host.role == role for host in named)
        if shrinks and cluster.spread == Spread.STRICT and asked.total() >= 3 and not keeps_quorum(asked):
            detail = f"A control plane of {asked.total()} would lose its quorum with {asked.most_common(1)[0][0]}."
            raise Conflict(f"{detail} Nothing was changed. Ask for an odd number.", code="placement_refused")
    _check_erasable(named, params, even_if_kept=True)


def _check_erasable(hosts: Sequence[Host], params: Params, *, even_if_kept: bool = False) -> None:
    erases = params.get("deprovision")
    if (erases or even_if_kept) and (kept := [h.name for h in hosts if topology.member_of(h).protected]):
        raise Conflict(
            f"Protected: {', '.join(kept)}. Nothing was changed. Unprotect them first, if they are to go.",
            code="protected",
        )
    if erases and (foreign := [host.name for host in hosts if host.running and not (host.managed and host.ironic_id)]):
        raise Conflict(f"Not adopted, and so not Ironyard's to erase: {', '.join(foreign)}.", code="not_managed")
    for position, host in enumerate(hosts if erases else ()):
        before = (
            [each.pk for each in hosts[:position] if each.role == CONTROL_PLANE] if host.role == CONTROL_PLANE else []
        )
        if refused := quorum_refusal(host, "deprovision", {OVERRIDE: params.get(OVERRIDE)}, also_lost=before):
            raise refused


@_plans("replace_machine")
def _replace(actor: Actor, cluster: Cluster, params: Params) -> HostLists:
    hosts = topology.hosts_of(cluster)
    if not (old := next((host for host in hosts if str(host.pk) == params["host"]), None)):
        raise InvalidInput({"params.host": [f"No machine of {cluster} has the host id {params['host']}."]})
    # Whether the quorum allows its erasure is known only once the new machine has joined.
    _check_erasable([old], params | {OVERRIDE: True})
    if not any(host.machine.replaces_id == old.pk for host in hosts):
        reservations.reserve(actor, cluster, replacing=old)
    new = [host for host in unprovisioned(cluster) if host.machine.replaces_id == old.pk]
    tried = cluster.state == ClusterState.RUNNING or old.state == HostState.FAILED or old.machine.joined
    return {"provision": new if tried else [], "release": [old]}


@_plans("delete_cluster")
def _delete(actor: Actor, cluster: Cluster, params: Params) -> HostLists:
    hosts = topology.hosts_of(cluster)
    _check_erasable(hosts, params | {OVERRIDE: True})
    return {"release": hosts}


@_plans("adopt_cluster")
def _adopt(actor: Actor, cluster: Cluster, params: Params) -> HostLists:
    if not any(host.watched or host.marked_running for host in topology.hosts_of(cluster)):
        raise Conflict(f"Every running machine of {cluster} is managed already.", code="wrong_state")
    return {}


def _fix_config_drives(cluster: Cluster, hosts: list[Host]) -> None:
    if not cluster.image:
        raise Conflict(f"{cluster} has no image for new machines. Give it one, and templates.", code="no_image")
    for host in hosts:
        if host.protected:
            raise Conflict(f"{host} is protected, and would be erased. Unprotect or replace it.", code="protected")
    founder = _founder(cluster, [host for host in hosts if host.role == CONTROL_PLANE])
    for host in hosts:
        host.machine.founder = host == founder
    for host, drive in config_drives(cluster, hosts).items():
        # Only a cluster from an install-config has a network plan. With no Ignition its machines could never join.
        if cluster.network_plan:
            require_ignition(cluster, host.role, drive.get("user_data"))
        host.machine.config_drive = drive
        host.machine.save(update_fields=["founder", "config_drive_sealed"])


def _founder(cluster: Cluster, control_plane: list[Host]) -> Host | None:
    """Choose the host that founds the cluster, if any. A second would start a second cluster with the same tokens."""
    if not cluster.founded:
        return next(iter(control_plane), None)
    # Its own provision may be repeated, since that overwrites whatever it founded.
    if unfinished := next((h for h in control_plane if h.machine.founder and not h.machine.joined), None):
        return unfinished
    if control_plane and not cluster.hosts.filter(role=CONTROL_PLANE, machine__joined=True).exists():
        raise Conflict(
            f"{cluster} was founded once, and has no control-plane machine left for new ones to join. Make sure that "
            "the old ones are off, then delete the cluster and create it anew.",
            code="no_control_plane",
        )
    return None


def require_ignition(cluster: Cluster, role: str, user_data: str | None) -> None:
    missing = f"It is not set. Give the installer's {FILE_NAMES[role]}."
    if problem := ignition_problem(user_data, role) if user_data else missing:
        detail = f"{cluster} needs Ignition as its {role}_user_data. {problem} Nothing was changed."
        raise Conflict(detail, code="no_ignition")
