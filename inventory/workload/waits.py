"""Decides from stored observations whether the Nodes that a cluster's step waits for are Ready."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Max

from inventory.base.errors import OperationFailed
from inventory.models import Cluster, ClusterConnection, Host, Operation, OperationState
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters import topology
from inventory.policy.clusters.node_readiness import why_not_ready
from inventory.policy.clusters.placement import CONTROL_PLANE, WORKER, quorum_of

_ROLES = {"provision_control_plane": CONTROL_PLANE, "provision_workers": WORKER, "start_control_plane": CONTROL_PLANE}
NAMED_IN_A_WAIT = 5


@dataclass(frozen=True)
class NodeWait:
    # Such as "2 of 3 Nodes".
    goal: str
    # Empty once the goal is met.
    obstacles: str
    # What to do after its deadline.
    way_out: str


def wait_of(operation: Operation, step: str, since: datetime) -> NodeWait | None:
    """Return what the step waits for, or None. Only a reading of the Nodes that began after `since` counts."""
    clusters = Cluster.objects.select_related("connection").filter(pk=operation.cluster_id or 0)
    if step not in _ROLES or not (cluster := clusters.first()) or not (seen := cluster.kubernetes):
        return None
    members = topology.hosts_of(cluster)
    starting = step == "start_control_plane"
    awaited = [host for host in members if host.machine.joined] if starting else _new_machines(operation, members)
    if not (hosts := [host for host in awaited if host.role == _ROLES[step]]):
        return None
    needed = quorum_of(len(hosts)) if starting else len(hosts)
    goal = f"{needed} of {len(hosts)} Nodes" if needed < len(hosts) else f"{needed} Node{'s' * (needed > 1)}"
    return NodeWait(goal, _obstacles(seen, hosts, needed, since), _way_out(operation, members))


def _new_machines(operation: Operation, members: list[Host]) -> list[Host]:
    """Return the new machines to wait for. A retry writes no disk, but still waits for those of earlier attempts."""
    planned, leaving = set(operation.plan.get("provision", [])), set(operation.plan.get("release", []))
    if planned - {str(host.pk) for host in members}:
        raise OperationFailed(
            "One of its new machines has left the cluster, so it went no further and released none. Ask again.",
            code="host_changed",
        )
    attempts = Operation.objects.filter(cluster=operation.cluster_id, kind=operation.kind)
    if success := attempts.filter(state=OperationState.SUCCEEDED).aggregate(last=Max("created_at"))["last"]:
        attempts = attempts.filter(created_at__gt=success)
    # One replacement does not wait for another's machine, or two broken ones could block each other.
    plans = [] if ACTIONS[operation.kind].on_one_machine else attempts.values_list("plan", flat=True)
    earlier = {key for plan in plans for key in plan.get("provision", [])}

    def is_awaited(host: Host) -> bool:
        from_before = str(host.pk) in earlier or str(host.machine.replaces_id) in leaving
        return str(host.pk) in planned or (from_before and host.machine.joined and str(host.pk) not in leaving)

    return list(filter(is_awaited, members))


def _obstacles(seen: ClusterConnection, hosts: Sequence[Host], needed: int, since: datetime) -> str:
    if seen.stale or seen.last_seen is None or seen.last_seen < since:
        return (seen.status_detail if seen.stale else "") or "No worker has read its Nodes since."
    lacking = [f"{host} {why}" for host, why in why_not_ready(seen, hosts).items()]
    if len(hosts) - len(lacking) >= needed:
        return ""
    more = len(lacking) - NAMED_IN_A_WAIT
    return " ".join(lacking[:NAMED_IN_A_WAIT]) + (f" {more} more are not Ready." if more > 0 else "")


def _way_out(operation: Operation, members: list[Host]) -> str:
    if ACTIONS[operation.kind].power_only:
        return "The workers were not powered on. Fix the cause, then retry; or power them on one by one."
    if ACTIONS[operation.kind].runs("release_machines"):
        return "No machine was released. Fix the cause, then retry: that waits again, and writes no disk twice."
    if all(host.running for host in members):
        return "Every machine is provisioned, so no retry is needed. Fix or replace those that do not join."
    return "Fix the cause, then retry: that waits again, and provisions only the machines that are left."
