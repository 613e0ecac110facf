"""Decides whether an operation would take a cluster's control plane below its quorum."""

from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.models import Cluster, ClusterState, Host, HostState, Operation, OperationState
from inventory.models.hosts import RESCUE_STATES
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.placement import CONTROL_PLANE, quorum_of

OVERRIDE = "override_quorum"


def is_up(host: Host) -> bool:
    """Return whether the machine runs a system, is on, and is not in maintenance or booted into something else.

    A rebuild that failed before it wrote anything leaves a system running.
    """
    runs = host.state == HostState.PROVISIONED or host.marked_running
    return runs and host.power == "on" and not (host.maintenance or host.in_rescue or host.booted_once)


def control_plane_size(cluster: Cluster, hosts: Iterable[Host]) -> int:
    """Returns the size that the quorum follows from. etcd goes on counting a member that was erased or forgotten."""
    return max(sum(host.role == CONTROL_PLANE and host.machine.joined for host in hosts), cluster.control_plane)


def quorum_refusal(
    host: Host,
    kind: str,
    params: dict[str, Any],
    *,
    admitting: bool = False,
    also_lost: Collection[UUID] = (),
    actor: Actor = SYSTEM,
    plan: dict[str, Any] | None = None,
) -> Conflict | None:
    """Return a refusal if the operation would cost the host's cluster its quorum, or else None.

    A request counts every open operation as a loss. Admission counts those that were admitted before it.
    """
    takes_down = ACTIONS[kind].takes_host_down(params, plan)
    if not host.cluster or host.role != CONTROL_PLANE or params.get(OVERRIDE) or not takes_down:
        return None
    cluster = host.cluster
    peers = Host.objects.filter(cluster=cluster, role=CONTROL_PLANE).select_related("machine", "operation", "ironic")
    members = [each for each in peers.defer("hardware") if each.machine.joined]
    # One whose power is not known may be serving.
    if not any(each.pk == host.pk and each.power != "off" and each.running for each in members):
        return None
    if host.node_state in RESCUE_STATES:
        return None
    size = control_plane_size(cluster, members)
    quorum = quorum_of(size)
    if cluster.state != ClusterState.RUNNING and sum(map(is_up, members)) < quorum:
        return None
    booting = _booting(members, cluster.boot_seconds)
    others = {each: _why_down(cluster, each, booting, admitting, also_lost) for each in members if each.pk != host.pk}
    if (left := sum(not why for why in others.values())) >= quorum:
        return None
    seen = {each: why for each, why in others.items() if why and actor.sees_all([each.site_id])}
    down = "".join(f" {each} {why}." for each, why in seen.items())
    named = f"cluster {cluster}" if actor.sees_all(cluster.site_ids) else "its cluster"
    return Conflict(
        f"This would leave {named} with {left} of its {size} control-plane machines, and its quorum "
        f'is {quorum}.{down} Bring them back first, or ask again with "{OVERRIDE}": true.',
        code="quorum",
    )


def _booting(members: list[Host], boot_seconds: int) -> set[UUID]:
    since = timezone.now() - timedelta(seconds=boot_seconds)
    ended = Operation.objects.filter(host__in=members, state=OperationState.SUCCEEDED, finished_at__gt=since)
    # A start of the whole cluster is over when its operation is.
    ended = ended.filter(item__batch__cluster_operation=None)
    return {
        host_id
        for host_id, kind, params, plan in ended.values_list("host", "kind", "params", "plan")
        if ACTIONS[kind].restarts_host(params, plan)
    }


def _why_down(cluster: Cluster, host: Host, booting: set[UUID], admitting: bool, also_lost: Collection[UUID]) -> str:
    operation = host.operation
    if host.pk in also_lost:
        return "is taken down by the same request"
    counts = operation and (operation.started_at or not admitting)
    if operation and counts and ACTIONS[operation.kind].takes_host_down(operation.params, operation.plan):
        return f"has an open {operation.kind} operation"
    if host.maintenance:
        return "is in maintenance"
    if host.in_rescue or host.booted_once:
        return "is in rescue" if host.in_rescue else "may not run its own system, after a one-time boot"
    if not is_up(host):
        return f"is {host.state}" if not host.running else "is off" if host.power else "has no known power state"
    if host.stale:
        return "may be down, since its Ironic does not answer"
    if cluster.is_known_not_ready(host):
        return "has a Node that is not Ready"
    return "has just restarted, and may still be booting" if host.pk in booting else ""
