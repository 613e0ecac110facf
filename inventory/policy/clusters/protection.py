"""Decides whether a host's protection refuses an operation that erases."""

from typing import Any

from inventory.models import Host, Machine
from inventory.policy.clusters.placement import CONTROL_PLANE

# The field of a cluster's update that allows it, and the key that the update then puts in a machine's plan.
REBUILD_CONTROL_PLANE = "rebuild_control_plane"


def is_protected_by_cluster(host: Host) -> bool:
    """Return whether the host's protection is its cluster's own, and not a person's or a restore's."""
    if not (host.protected and host.role == CONTROL_PLANE):
        return False
    return Machine.objects.filter(host=host, protected_by_cluster=True).exists()


def protection_refuses(host: Host, plan: dict[str, Any] | None) -> bool:
    """Return whether the host is protected from the operation with this plan. The record itself is never changed."""
    return host.protected and not (plan and plan.get(REBUILD_CONTROL_PLANE) and is_protected_by_cluster(host))
