"""Says which hosts are free for a cluster or an allocation, and locks those that placement has chosen."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from inventory.base.errors import Conflict
from inventory.models import BatchItem, Drift, DriftKind, Host, HostState
from inventory.policy.clusters import topology
from inventory.policy.clusters.placement import Candidate, Pick
from inventory.services.hosts.host_records import lock_hosts

RACE_ATTEMPTS = 10


def _claims() -> dict[str, Exists]:
    drift = Drift.objects.filter(host=OuterRef("pk")).exclude(kind__in=(DriftKind.DISCOVERED, DriftKind.NAME_CLASH))
    batch_items = BatchItem.objects.filter(host=OuterRef("pk"), state="queued")
    return {"has_drift": Exists(drift), "in_batch_queue": Exists(batch_items)}


def _with_claims(hosts: QuerySet[Host]) -> QuerySet[Host]:
    return hosts.annotate(**_claims())


def is_free() -> Q:
    """Return the condition under which `why_unfit` finds nothing. The caller leaves out the stale hosts."""
    return Q(
        Q(state=HostState.AVAILABLE, managed=True, error_code="", health_problems=[]),
        Q(cluster=None, allocation=None, resource=None, operation=None, twin=None),
        Q(marked_running=False, uncleaned=False, maintenance=False, protected=False, agent_only=False),
        *(~claim for claim in _claims().values()),
    )


def claimed_hosts() -> list[QuerySet[Any, Any]]:
    """Return queries for the ids of the available hosts that have an operation, a place in a batch, or drift."""
    return [
        Host.objects.filter(state=HostState.AVAILABLE, operation__isnull=False).values("pk"),
        Drift.objects.filter(host__state=HostState.AVAILABLE).values("host"),
        BatchItem.objects.filter(state="queued", host__state=HostState.AVAILABLE).values("host"),
    ]


def why_unfit(host: Any) -> str:
    """Say why no cluster or allocation may have the host, in words that follow its name.

    The host comes from `_with_claims`. `is_free` makes the same checks in SQL.
    """
    obstacles = {
        "is in another cluster": host.cluster_id,
        "is in an allocation": host.allocation_id,
        "belongs to a BareMetalHost": host.resource_id,
        "is not managed": not host.managed,
        "is retired": host.state == HostState.RETIRED,
        "is failed": host.state == HostState.FAILED,
        "runs a system": host.running,
        "is not enrolled": host.state in (HostState.NEW, HostState.DISCOVERED),
        "is not cleaned": host.state != HostState.AVAILABLE or host.uncleaned,
        "has an error from its last operation": host.error_code,
        "is unhealthy": host.health_problems,
        "is stale, as its Ironic does not answer": host.stale,
        "is in maintenance": host.maintenance,
        "is protected": host.protected,
        "has an operation open or coming": host.operation_id or host.in_batch_queue,
        "has drift": host.has_drift or host.twin_id,
        "has no BMC credentials": host.agent_only,
    }
    return next((why for why, holds in obstacles.items() if holds), "")


def _candidate(host: Host) -> Candidate:
    hardware = host.hardware or {}
    sizes = [disk["size_bytes"] // 10**9 for disk in hardware.get("disks", []) if disk["size_bytes"]]
    return Candidate(
        str(host.pk),
        host.name,
        topology.domain_of(host),
        host.labels,
        cpus=hardware.get("cpu", {}).get("count"),
        memory_mb=hardware.get("memory_mb"),
        disk_gb=max(sizes, default=0 if hardware else None),
        architecture=hardware.get("cpu", {}).get("architecture"),
        unfit=why_unfit(host),
    )


def candidates_among(hosts: QuerySet[Host]) -> list[Candidate]:
    return [_candidate(host) for host in _with_claims(hosts)]


def lock_if_unchanged(picks: Sequence[Pick], among: QuerySet[Host]) -> dict[str, Host] | None:
    """Lock the chosen hosts and return them by id, or return None if one has changed or is no longer `among` those."""
    locked = {str(host.pk): host for host in lock_hosts([pick.host.id for pick in picks])}
    now = {each.id: each for each in candidates_among(among.filter(pk__in=locked))}
    return locked if all(now.get(pick.host.id) == pick.host for pick in picks) else None


def race_refusal() -> Conflict:
    return Conflict("The free hosts kept changing while they were being chosen. Ask again.", code="placement_raced")


def passed_over(hosts: int, reason: str) -> str:
    return f"1 host, which {reason}" if hosts == 1 else f"{hosts} hosts, each of which {reason}"
