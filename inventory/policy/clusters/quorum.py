"""Decides whether an operation would take a cluster's control plane below its quorum."""

from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.models import Cluster, ClusterState, Host, HostState, Operation, OperationState, Role
from inventory.models.hosts import RESCUE_STATES
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.placement import CONTROL_PLANE, quorum_of

OVERRIDE = "override_quorum"
STALE_IRONIC = "may be down, since its Ironic does not answer"
BOOTING = "has just restarted, and may still be booting"
_MAY_HAVE_BEEN_SENT = ("outcome_unknown", "interrupted", "timeout")
_SAME_REQUEST = "is taken down by the same request"
_WAY_OUT = f' Bring them back first, or ask again with "{OVERRIDE}": true.'


def is_up(host: Host) -> bool:
    """Return whether the machine runs a system, is on, and is not in maintenance or booted into something else.

    A rebuild that failed before it wrote anything leaves a system running.
    """
    runs = host.state == HostState.PROVISIONED or host.marked_running
    return runs and host.power == "on" and not (host.maintenance or host.in_rescue or host.booted_once)


def why_not_up(host: Host) -> str:
    """Say why the host is not known to be up, in words that follow its name, or return ""."""
    if host.maintenance:
        return "is in maintenance"
    if host.in_rescue or host.booted_once:
        return "is in rescue" if host.in_rescue else "may not run its own system, after a one-time boot"
    if not is_up(host):
        return f"is {host.state}" if not host.running else "is off" if host.power else "has no known power state"
    return STALE_IRONIC if host.stale else ""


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
    for_rollout: bool = False,
) -> Conflict | None:
    """Return a refusal if the operation would cost the host's cluster its quorum, or else None.

    A request counts every open operation as a loss. Admission counts those that were admitted before it.
    A rollout also counts a machine that may have restarted, and one that has no Node if the host itself has one.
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
    maybe_up = sum(is_up(each) or (each.running and each.power is None) for each in members)
    if cluster.state != ClusterState.RUNNING and maybe_up < quorum:
        return None
    booting = booting_hosts(members, cluster.boot_seconds, or_maybe=for_rollout)
    others = {each: _why_down(cluster, each, booting, admitting, also_lost) for each in members if each.pk != host.pk}
    if for_rollout and (nodes := cluster.kubernetes) and not nodes.stale and nodes.link_of(host).get("name"):
        others |= {each: why or "has no Node" for each, why in others.items() if not nodes.link_of(each).get("name")}
    if (left := sum(not why for why in others.values())) >= quorum:
        return None
    seen = {each: why for each, why in others.items() if why and actor.sees_all([each.site_id])}
    down = "".join(f" {each} {why}." for each, why in seen.items())
    named = f"cluster {cluster}" if actor.sees_all(cluster.site_ids) else "its cluster"
    return Conflict(
        f"This would leave {named} with {left} of its {size} control-plane machines, and its quorum "
        f"is {quorum}.{down}{_WAY_OUT}",
        code="quorum",
    )


def can_wait_for_quorum(host: Host, kind: str, params: dict[str, Any], plan: dict[str, Any] | None = None) -> bool:
    """Return whether hosts that go one at a time should wait where `quorum_refusal` refuses.

    No wait helps a control plane that has no machine to spare, or a request that leaves its hosts down.
    """
    if not host.cluster or host.role != CONTROL_PLANE or ACTIONS[kind].leaves_down(params, plan):
        return False
    members = Host.objects.filter(cluster=host.cluster, role=CONTROL_PLANE, machine__joined=True).count()
    return members > quorum_of(max(members, host.cluster.control_plane))


def quorum_wait(
    host: Host,
    kind: str,
    params: dict[str, Any],
    plan: dict[str, Any] | None = None,
    *,
    admitting: bool = False,
    also_lost: Collection[UUID] = (),
    for_rollout: bool = False,
) -> str:
    """Say what the host waits for to keep its cluster's quorum. Return "" if it may go, or if no wait can help."""
    # The words are stored, for anyone who sees the host's site.
    reader = Actor(SYSTEM.name, frozenset({(Role.VIEWER, host.site_id)}))
    refused = quorum_refusal(
        host, kind, params, admitting=admitting, also_lost=also_lost, actor=reader, plan=plan, for_rollout=for_rollout
    )
    if refused is None or not can_wait_for_quorum(host, kind, params, plan):
        return ""
    cause = refused.detail.removesuffix(_WAY_OUT).replace(_SAME_REQUEST, "is taken down by a rollout")
    return f"Waiting for quorum before {host} starts. {cause}"


def booting_hosts(members: Iterable[Host], boot_seconds: int, *, or_maybe: bool = False) -> set[UUID]:
    """Return the ids of the hosts that an operation restarted within that time, or with `or_maybe` may have."""
    since = timezone.now() - timedelta(seconds=boot_seconds)
    restarted = Q(state=OperationState.SUCCEEDED)
    if or_maybe:
        restarted |= Q(error_code__in=_MAY_HAVE_BEEN_SENT, started_at__isnull=False)
    ended = Operation.objects.filter(restarted, host__in=members, finished_at__gt=since)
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
        return _SAME_REQUEST
    counts = operation and (operation.started_at or not admitting)
    if operation and counts and ACTIONS[operation.kind].takes_host_down(operation.params, operation.plan):
        return f"has an open {operation.kind} operation"
    if why := why_not_up(host):
        return why
    if cluster.is_known_not_ready(host):
        return "has a Node that is not Ready"
    return BOOTING if host.pk in booting else ""
