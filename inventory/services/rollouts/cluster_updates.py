"""Plans and requests the rollout that brings a cluster's machines to its image and templates."""

from collections.abc import Sequence
from typing import Any

from django.db import transaction

from inventory.base.errors import Conflict, IronyardError
from inventory.models import Cluster, ClusterState, Host, Role, Rollout
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters import topology
from inventory.policy.clusters.outdated import UpdateState, Wanted
from inventory.policy.clusters.placement import CONTROL_PLANE, quorum_of
from inventory.policy.clusters.protection import REBUILD_CONTROL_PLANE, is_protected_by_cluster
from inventory.policy.clusters.quorum import control_plane_size
from inventory.policy.kinds import Params
from inventory.policy.refusals import refusal
from inventory.preflight.findings import SKIP_CHECKS
from inventory.serializers.base import validate
from inventory.serializers.cluster_updates import ClusterUpdateSerializer
from inventory.services.batches.foreseen_failures import foreseen_failures
from inventory.services.clusters.cluster_records import busy_refusal, get_cluster, require_operator
from inventory.services.clusters.cluster_requests import require_ignition
from inventory.services.clusters.machine_updates import joining_drives
from inventory.services.clusters.membership import template_record
from inventory.services.hosts.deployments import stored_deployment
from inventory.services.hosts.host_records import find_hosts
from inventory.services.idempotency import earlier_request
from inventory.services.operations.operation_requests import validate_params
from inventory.services.rollouts.planning import RolloutPlan, arrange
from inventory.services.rollouts.rollout_requests import open_rollout

_REBUILD = ACTIONS["rebuild"]


def cluster_obstacle(actor: Actor, cluster: Cluster) -> IronyardError | None:
    """Return why the actor may not update the cluster now, whatever the options, or None."""
    if refused := actor.lacks_any(Role.OPERATOR, cluster.sites) or busy_refusal(cluster):
        return refused
    if cluster.state != ClusterState.RUNNING:
        first = "Start" if cluster.state == ClusterState.STOPPED else "Provision"
        return Conflict(f"{cluster} does not run, so no machine could rejoin it. {first} it first.", code="wrong_state")
    if not cluster.image:
        return Conflict(f"{cluster} has no image to write. Give it one, and templates.", code="no_image")
    return None


def plan_update(actor: Actor, name: str, data: Any) -> RolloutPlan:
    """Return what `request_update` would do with this data. Nothing is stored or sent."""
    cluster = get_cluster(actor, name)
    require_operator(actor, cluster)
    return _plan(actor, cluster, validate(ClusterUpdateSerializer, data))


@transaction.atomic
def request_update(actor: Actor, name: str, data: Any, *, key: str | None = None) -> Rollout:
    """Queue a rollout that rebuilds the outdated machines. Until it ends, the cluster takes no edit or operation."""
    require_operator(actor, get_cluster(actor, name))
    request = validate(ClusterUpdateSerializer, data)
    earlier, identity = earlier_request(Rollout, actor, key, request | {"cluster": name})
    if earlier:
        return earlier
    plan = _plan(actor, get_cluster(actor, name, lock=True), request)
    return open_rollout(actor, plan, updates_cluster=True, **identity)


def _plan(actor: Actor, cluster: Cluster, request: dict[str, Any]) -> RolloutPlan:
    if refused := cluster_obstacle(actor, cluster):
        raise refused
    members, wanted = topology.hosts_of(cluster), Wanted(cluster)
    due = _due(cluster, members, wanted, request)
    if control_plane := [host for host in due if host.role == CONTROL_PLANE]:
        _require_rejoinable(cluster, members)
        _require_consent(cluster, control_plane, request)
    given = {"image": str(cluster.image)} | ({SKIP_CHECKS: True} if request.get(SKIP_CHECKS) else {})
    params, drives = validate_params(actor, _REBUILD, given), joining_drives(cluster, due)
    for role, user_data in {(host.role, drives[host]["user_data"]) for host in due if cluster.network_plan}:
        require_ignition(cluster, role, user_data)

    # These are read with all that the refusals need, in a few queries.
    hosts = find_hosts(actor, [host.pk for host in due])
    failures = foreseen_failures(_REBUILD, hosts, params, drives)
    judged: list[tuple[Host, Params | IronyardError]] = []
    for host, member in zip(hosts, due, strict=True):
        plan = template_record(wanted, member)
        if request[REBUILD_CONTROL_PLANE] and host.role == CONTROL_PLANE:
            plan[REBUILD_CONTROL_PLANE] = True
        refused = refusal(actor, _REBUILD, host, params=params, plan=plan) or _lost_user_data(member, drives[member])
        judged.append((host, refused or failures.get(host.pk) or plan))
    return arrange(actor, _REBUILD, request, params, judged, cluster)


def _due(cluster: Cluster, members: Sequence[Host], wanted: Wanted, request: dict[str, Any]) -> list[Host]:
    """Return the machines to rebuild. Those that are down go first, since the others may have to wait for them."""
    states = {host: wanted.compare(host).state for host in members}
    if request["workers_only"]:
        states = {host: state for host, state in states.items() if host.role != CONTROL_PLANE}
    taken = (UpdateState.OUTDATED, UpdateState.UNKNOWN) if request["include_unknown"] else (UpdateState.OUTDATED,)
    if due := [host for host, state in states.items() if state in taken]:
        return sorted(due, key=lambda host: (host.role, topology.serves(cluster, host)))
    detail = f"No {'worker' if request['workers_only'] else 'machine'} of {cluster} is known to be outdated."
    if unknown := sum(state == UpdateState.UNKNOWN for state in states.values()):
        detail += f' There is no record of what {unknown} of them run. To rebuild those, give "include_unknown": true.'
    else:
        detail += " Give the cluster another image, or edit its templates."
    raise Conflict(detail, code="nothing_outdated")


def _require_rejoinable(cluster: Cluster, members: Sequence[Host]) -> None:
    """Refuse unless the other machines can hold etcd's data and its quorum while one is erased."""
    joined = [host for host in members if host.role == CONTROL_PLANE and host.machine.joined]
    quorum = quorum_of(control_plane_size(cluster, joined))
    if len(joined) <= quorum:
        loss = "erase the only copy of etcd's data" if len(joined) == 1 else "cost it its quorum"
        raise Conflict(
            f"{cluster} has a control plane of {len(joined)}, so rebuilding a machine would {loss}, and the machine "
            f'could not rejoin. Give it at least {max(3, quorum + 1)} first, or give "workers_only": true.',
            code="control_plane_too_small",
        )
    if (running := sum(host.running for host in joined)) < quorum:
        raise Conflict(
            f"Of the control plane of {cluster}, {running} of {len(joined)} run a system, and its quorum is {quorum}. "
            "No machine can rejoin without a quorum, so restore that first.",
            code="quorum",
        )


def _require_consent(cluster: Cluster, control_plane: Sequence[Host], request: dict[str, Any]) -> None:
    if not request[REBUILD_CONTROL_PLANE] and any(map(is_protected_by_cluster, control_plane)):
        raise Conflict(
            f"The control plane of {cluster} is protected, and this would erase its root disks, one at a time. "
            f'Nothing was changed. Give "{REBUILD_CONTROL_PLANE}": true, or "workers_only": true.',
            code="protected",
        )


def _lost_user_data(host: Host, drive: dict[str, Any]) -> Conflict | None:
    """Refuse to write no user data over a system that has some, or may have."""
    if drive["user_data"]:
        return None
    running = stored_deployment(host).get("config_drive")
    if running is not None and not running.get("user_data"):
        return None
    return Conflict(
        f"{host} would get no user data, and so could not rejoin. Set the cluster's {host.role}_user_data.",
        code="no_user_data",
    )
