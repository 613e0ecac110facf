"""Whether an operation would take a cluster's control plane below its quorum."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from inventory.access import SYSTEM, Actor
from inventory.errors import Conflict
from inventory.models import Cluster, ClusterState, Host, HostState, Operation, OperationState
from inventory.placement import CONTROL_PLANE, quorum_of

OVERRIDE = "override_quorum"
# Ironic is done with these long before the machine serves again.
_RESTARTS = ("rebuild", "reboot", "on")


def takes_down(kind: str, params: dict[str, Any]) -> bool:
    if kind == "power":
        return params.get("action") != "on"
    return bool(params.get("on")) if kind == "maintenance" else kind in ("clean", "provision", "rebuild", "deprovision")


def is_up(host: Host) -> bool:
    """As far as the machine's power goes. A rebuild that failed before it wrote anything leaves a system running."""
    runs = host.state == HostState.PROVISIONED or host.marked_running
    return runs and host.power == "on" and not host.maintenance


def quorum_refusal(
    host: Host,
    kind: str,
    params: dict[str, Any],
    *,
    admitting: bool = False,
    also_lost: Collection[UUID] = (),
    actor: Actor = SYSTEM,
) -> Conflict | None:
    """A request counts every open operation as a loss. Admission counts those that were admitted before it."""
    if not host.cluster or host.role != CONTROL_PLANE or params.get(OVERRIDE) or not takes_down(kind, params):
        return None
    cluster = host.cluster
    peers = Host.objects.filter(cluster=cluster, role=CONTROL_PLANE).select_related("machine", "operation", "ironic")
    members = [each for each in peers.defer("hardware") if each.machine.joined]
    # One whose power is not known may be serving.
    if not any(each.pk == host.pk and each.power != "off" and each.running for each in members):
        return None
    # etcd goes on counting a member that was erased or forgotten.
    size = max(len(members), cluster.control_plane)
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
        for host_id, kind, params in ended.values_list("host", "kind", "params")
        if params.get("action", kind) in _RESTARTS
    }


def _why_down(cluster: Cluster, host: Host, booting: set[UUID], admitting: bool, also_lost: Collection[UUID]) -> str:
    operation = host.operation
    if host.pk in also_lost:
        return "is taken down by the same request"
    if operation and takes_down(operation.kind, operation.params) and (operation.started_at or not admitting):
        return f"has an open {operation.kind} operation"
    if host.maintenance:
        return "is in maintenance"
    if not is_up(host):
        return f"is {host.state}" if not host.running else "is off" if host.power else "has no known power state"
    if host.stale:
        return "may be down, since its Ironic does not answer"
    if cluster.is_known_not_ready(host):
        return "has a Node that is not Ready"
    return "has just restarted, and may still be booting" if host.pk in booting else ""
