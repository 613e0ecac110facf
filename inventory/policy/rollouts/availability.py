"""Decides which hosts count against a rollout's `max_unavailable`."""

from collections.abc import Collection, Iterable
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet

from inventory.models import (
    OPEN_STATES,
    UNAVAILABLE_STAGES,
    Cluster,
    ClusterState,
    Host,
    HostState,
    Ironic,
    Rollout,
    RolloutHost,
    RolloutHostState,
)
from inventory.models.hosts import RESCUE_STATES
from inventory.models.ironics import AGE_FIELDS
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.node_readiness import why_not_ready
from inventory.policy.clusters.quorum import BOOTING, booting_hosts, why_not_up
from inventory.policy.rollouts.host_checks import STALE_NODES, faults_of

# The errors of a host that is no longer what the person who asked saw. It is skipped, and is no failure.
LEFT_ALONE = ("host_changed", "not_found")
_EXPECTED_UP = Q(state__in=[HostState.PROVISIONED, HostState.FAILED]) | Q(marked_running=True)
_MAY_BE_DOWN = (
    ~Q(power="on")
    | Q(state=HostState.FAILED)
    | Q(maintenance=True)
    | Q(left_in_rescue=True)
    | Q(node_state__in=RESCUE_STATES)
    | ~Q(booted_once="")
    | Q(operation__isnull=False)
)


class Down(NamedTuple):
    host: Host
    # Words that follow the host's name.
    why: str


def takes_down(member: RolloutHost) -> bool:
    """Return whether the host's operation would stop a running system."""
    return ACTIONS[member.rollout.kind].takes_host_down(member.rollout.params, member.plan)


def is_known_down(host: Host) -> bool:
    """Return whether the host serves nothing for certain, so that an operation on it takes nothing more down."""
    if host.state == HostState.FAILED or not host.running:
        return True
    not_ready = host.cluster is not None and host.cluster.is_known_not_ready(host)
    return not_ready or (not host.stale and (host.power == "off" or host.in_rescue))


def holding_places() -> QuerySet[RolloutHost]:
    """Return the hosts that any open rollout is draining, operating on or waiting for."""
    held = RolloutHost.objects.filter(stage__in=UNAVAILABLE_STAGES, rollout__state__in=OPEN_STATES)
    return held.exclude(state=RolloutHostState.SKIPPED)


def with_hosts(members: QuerySet[RolloutHost]) -> list[RolloutHost]:
    """Read the rows with what the checks need. Hosts of one cluster share one reading of its Nodes."""
    rows = members.select_related("host__operation", "operation").defer("host__hardware")
    return list(rows.prefetch_related("rollout", "host__ironic", "host__site", "host__cluster__connection"))


def unavailable_hosts(rollout: Rollout, cluster_ids: Collection[int]) -> dict[UUID, Down]:
    """Return the hosts of the rollout and of these clusters that are down or may be, and those that any rollout holds.

    Left out are hosts that are down by design, and those that a person has skipped.
    """
    own = rollout.hosts.exclude(host=None)
    ignored = Q(state=RolloutHostState.SKIPPED, wave__isnull=False) & ~Q(error_code__in=LEFT_ALONE)
    if ACTIONS[rollout.kind].leaves_down(rollout.params):
        ignored |= ~Q(state=RolloutHostState.FAILED)
    # With an OR in place of the union, PostgreSQL would read the whole fleet.
    concerned = own.values("host").union(Host.objects.filter(cluster__in=cluster_ids).values("pk"), all=True)
    hosts = Host.objects.filter(_EXPECTED_UP, pk__in=concerned)
    down = _down_among(hosts.exclude(pk__in=own.filter(ignored).values("host")))

    failed = own.filter(state=RolloutHostState.FAILED)
    faults = faults_of(with_hosts(failed.filter(operation__started_at__isnull=False))) if failed.exists() else []
    down |= {fault.host.pk: Down(fault.host, fault.why) for fault in reversed(faults)}
    for row in holding_places().select_related("host", "rollout").defer("host__hardware"):
        if row.host and takes_down(row) and (row.was_up or row.host.running or row.host.state == HostState.FAILED):
            whose = "this" if row.rollout_id == rollout.pk else "another"
            down[row.host.pk] = Down(row.host, f"is {row.stage} in {whose} rollout")
    return down


def down_already(hosts: Collection[Host]) -> list[Down]:
    """Return those of the hosts that a new rollout of them would find down, by name."""
    down = _down_among(Host.objects.filter(_EXPECTED_UP, pk__in=[host.pk for host in hosts]))
    return sorted(down.values(), key=lambda each: each.host.name)


def _down_among(hosts: QuerySet[Host]) -> dict[UUID, Down]:
    """Find the hosts that are down. The database leaves out those that are plainly up, which are nearly all."""
    clusters = Cluster.objects.filter(pk__in=hosts.values("cluster")).select_related("connection").in_bulk()
    doubts: dict[UUID, str] = {}
    for cluster in clusters.values():
        doubts |= _doubts_in(cluster, hosts.filter(cluster=cluster))
    ironics = Ironic.objects.only(*AGE_FIELDS)
    stale = [ironic.pk for ironic in ironics if ironic.stale]
    suspects = hosts.filter(_MAY_BE_DOWN | Q(ironic__in=stale) | Q(pk__in=doubts))
    down = {}
    for host in suspects.prefetch_related("ironic", "operation").defer("hardware").order_by("name"):
        if host.cluster_id and clusters[host.cluster_id].state == ClusterState.STOPPED and host.power == "off":
            continue
        if why := _why_down(host) or doubts.get(host.pk, ""):
            down[host.pk] = Down(host, why)
    return down


def _why_down(host: Host) -> str:
    operation = host.operation
    if operation and ACTIONS[operation.kind].takes_host_down(operation.params, operation.plan):
        return f"has an open {operation.kind} operation"
    return why_not_up(host)


def _doubts_in(cluster: Cluster, hosts: QuerySet[Host]) -> dict[UUID, str]:
    """Say which of the cluster's hosts may not serve, although their Ironic shows them as running."""
    seen = cluster.kubernetes
    if seen and seen.stale:
        return dict.fromkeys(hosts.values_list("pk", flat=True), STALE_NODES)
    booting = booting_hosts(hosts, cluster.boot_seconds, or_maybe=True)
    if not seen:
        return dict.fromkeys(booting, BOOTING)
    not_ready = [UUID(key) for key, link in seen.links.items() if link.get("ready") is False]
    restarted = why_not_ready(seen, list(hosts.filter(pk__in=booting).defer("hardware"))) if booting else {}
    doubts = dict.fromkeys(not_ready, "has a Node that is not Ready")
    return doubts | {host.pk: why.rstrip(".") for host, why in restarted.items()}


def lost_to_rollouts(host: Host, stages: Iterable[str] = UNAVAILABLE_STAGES) -> set[UUID]:
    """Return the machines of the host's role and cluster that rollouts hold at these stages, for a check of quorum."""
    peers = holding_places().filter(stage__in=stages, host__cluster=host.cluster_id or 0, host__role=host.role)
    return {row.host_id for row in peers.select_related("rollout") if row.host_id and takes_down(row)}
