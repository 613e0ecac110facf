"""A cancelled scale gives back the hosts that it had reserved and not touched, and its counts with them."""

from uuid import UUID

from django.db import transaction

from inventory import events
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Cluster, Host, HostState, Operation
from inventory.policy.access import SYSTEM
from inventory.policy.clusters import topology
from inventory.policy.clusters.placement import CONTROL_PLANE, ROLES, WORKER
from inventory.services.clusters import reservations
from inventory.services.hosts.host_records import lock_hosts


@transaction.atomic
def roll_back_scale(operation_id: UUID) -> None:
    """Undo a cancelled scale.

    Call this after the commit that closes it, as the placement lock precedes an operation's.
    """
    hold_until_commit(Lock.PLACEMENT)
    operation = Operation.objects.get(pk=operation_id)
    cluster = Cluster.objects.filter(pk=operation.cluster_id or 0, operation=None).first()
    # An operation that an earlier release planned does not say what it changed.
    if cluster is None or "counts_before" not in operation.plan:
        return
    reservations.release(SYSTEM, cluster, [h.pk for h in lock_hosts(operation.plan["reserved"]) if _is_untouched(h)])
    before, roles = operation.plan["counts_before"], [host.role for host in topology.hosts_of(cluster)]
    counts = {role: max(before[role], min(roles.count(role), cluster.wanted[role])) for role in ROLES}
    cluster.control_plane, cluster.workers = counts[CONTROL_PLANE], counts[WORKER]
    cluster.save(update_fields=["control_plane", "workers"])
    events.record(SYSTEM, "updated", cluster)


def _is_untouched(host: Host) -> bool:
    return host.state == HostState.AVAILABLE and not host.operation_id
