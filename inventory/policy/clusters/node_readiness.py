"""Decides from a reading of a cluster's Nodes whether each has been Ready since its machine last started."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import Max, Q

from inventory.models import ClusterConnection, Host, Operation
from inventory.policy.actions import kinds_where


def why_not_ready(seen: ClusterConnection, hosts: Sequence[Host]) -> dict[Host, str]:
    """Return the hosts whose Nodes have not been Ready since they last started, each with words that follow it."""
    written = Q(kind__in=kinds_where(lambda action: action.deploys))
    restarted = Q(kind__in=kinds_where(lambda action: action.may_restart))
    work = Operation.objects.filter(written | restarted, host__in=hosts, started_at__isnull=False).values("host")
    times = {
        row["host"]: row for row in work.annotate(booted=Max("finished_at"), new=Max("started_at", filter=written))
    }
    return {host: why for host in hosts if (why := _why_not(host, seen.link_of(host), times.get(host.pk, {})))}


def _why_not(host: Host, link: dict[str, Any], times: Any) -> str:
    """Say why the host does not count as Ready, in words that follow its name, or return "".

    A Node outlives its machine's shutdown or erasure, and stays Ready.
    """
    if not host.running or host.power == "off":
        return f"is {'off' if host.running else host.state}."
    if not link.get("name"):
        return f"has no Node. {link.get('problem', '')}".strip()
    if not link["ready"]:
        return f"is not Ready: {link['problem'].rstrip('.')}."
    if _is_before(link["heard_at"], times.get("booted")):
        return "has a Node whose kubelet has not reported since the machine was started."
    # The address may be a lease that another machine holds now.
    if link["matched_by"] == "address" and _is_before(link["created_at"], times.get("new")):
        return f"matches Node {link['name']} only by an address, and that Node is older than its system."
    return ""


def _is_before(stored: str | None, time: datetime | None) -> bool:
    return time is not None and (stored is None or datetime.fromisoformat(stored) < time)
