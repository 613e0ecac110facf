"""What each step of a cluster's operation asks of which hosts. A step is one batch, so it holds no slot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from inventory import cluster_view, events
from inventory.access import SYSTEM, Actor
from inventory.actions import ACTIONS
from inventory.errors import Conflict, OperationFailed, OperationOver
from inventory.locks import Lock, hold_until_commit
from inventory.models import Batch, Cluster, ClusterState, Host, HostState, Operation
from inventory.placement import CONTROL_PLANE, WORKER
from inventory.quorum import OVERRIDE
from inventory.reasons import because
from inventory.services import clusters, reservations
from inventory.services.batches import item_for, open_batch
from inventory.services.hosts import apply_edit, save_host
from inventory.services.operation_rows import locked_operation
from inventory.services.operations import accept_for_host, checked_params, queue_patience

UNLIMITED = 1000
_HOLDS_DATA = (HostState.PROVISIONED, HostState.FAILED)


@dataclass(frozen=True)
class Phase:
    kind: str
    # Of the hosts in this list of the plan, or else of all the cluster's.
    listed_in: str | None
    takes: Callable[[Host], bool]
    role: str | None = None


def _serves(host: Host) -> bool:
    return host.machine.joined and host.running


def _needs_cleaning(host: Host) -> bool:
    return host.state == HostState.ENROLLED or (host.state == HostState.AVAILABLE and host.uncleaned)


PHASES = {
    "adopt_machines": Phase("adopt", None, lambda host: host.watched or host.marked_running),
    "enroll_machines": Phase("enroll", "provision", lambda host: host.state in (HostState.NEW, HostState.DISCOVERED)),
    "clean_machines": Phase("clean", "provision", _needs_cleaning),
    "provision_control_plane": Phase("provision", "provision", lambda host: not host.running, CONTROL_PLANE),
    "provision_workers": Phase("provision", "provision", lambda host: not host.running, WORKER),
    "erase_workers": Phase("deprovision", "release", lambda host: host.state in _HOLDS_DATA, WORKER),
    "erase_control_plane": Phase("deprovision", "release", lambda host: host.state in _HOLDS_DATA, CONTROL_PLANE),
    "stop_workers": Phase("power", None, _serves, WORKER),
    "stop_control_plane": Phase("power", None, _serves, CONTROL_PLANE),
    "start_control_plane": Phase("power", None, _serves, CONTROL_PLANE),
    "start_workers": Phase("power", None, _serves, WORKER),
}


def _cluster_of(operation: Operation) -> Cluster:
    if operation.cluster is None:
        raise OperationOver("Its cluster was deleted.")
    return operation.cluster


def _shown_params(operation: Operation, step: str) -> dict[str, Any]:
    kind, params = PHASES[step].kind, operation.params
    # Stopping or deleting a cluster is itself the explicit request to end its quorum.
    override = operation.kind in ("stop_cluster", "delete_cluster") or params.get(OVERRIDE)
    if kind == "power" and step.startswith("start"):
        return {"action": "on"}
    if kind == "power":
        return {"action": "off" if params.get("force") else "soft_off", OVERRIDE: True}
    if kind == "adopt":
        return {"take": params.get("take", False), "protect": False}
    if kind == "provision":
        return {"image": operation.plan["image"]}
    return {OVERRIDE: True} if override and kind == "deprovision" else {}


@transaction.atomic
def batch_of(operation_id: str, step: str) -> Batch | None:
    """It is made once. None if the step has no host to work on."""
    operation, _ = locked_operation(operation_id)
    if batch := operation.cluster_batches.filter(step=step).first():
        return batch
    phase = PHASES[step]
    if phase.kind == "deprovision" and not operation.params.get("deprovision"):
        return None
    listed = set(operation.plan.get(phase.listed_in, [])) if phase.listed_in else None
    hosts = [
        host
        for host in cluster_view.hosts_of(_cluster_of(operation))
        if phase.role in (None, host.role) and (listed is None or str(host.pk) in listed) and phase.takes(host)
    ]
    if not hosts:
        return None
    _require_timely(operation)
    batch = Batch(kind=phase.kind, cluster_operation=operation, step=step, params=_shown_params(operation, step))
    batch.actor, batch.user_id, batch.concurrency = operation.actor, operation.plan["user"], UNLIMITED
    # It names the cluster, so it is for those who see the cluster, even if its hosts are all in one site.
    open_batch(SYSTEM, batch, [item_for(host) for host in hosts], site_ids=_cluster_of(operation).site_ids)
    return batch


def _require_timely(operation: Operation) -> None:
    """The workers may have been down for days since the step before."""
    children = Operation.objects.filter(item__batch__cluster_operation=operation)
    latest = children.aggregate(latest=Max("finished_at"))["latest"] or operation.created_at
    if timezone.now() - latest > queue_patience(ACTIONS[operation.kind]):
        raise OperationFailed("It could not go on in time. Ask again if it is still wanted.", code="expired")


def accept_for_machine(actor: Actor, batch: Batch, host: Host) -> Operation:
    """The host's operation, when its turn in the batch has come. The caller holds its lock."""
    assert batch.cluster_operation
    action = ACTIONS[batch.kind]
    if host.cluster_id is None or host.cluster_id != batch.cluster_operation.cluster_id:
        raise Conflict(f"{host} has left the cluster, so it was left alone.", code="host_changed")
    if action.kind == "deprovision" and host.protected and host.machine.protected_by_cluster:
        save_host(actor, host, "edited", apply_edit(host, {"protected": False}, host.site).changes())
    params = batch.params | (host.machine.config_drive if action.kind == "provision" else {})
    return accept_for_host(actor, action, host, checked_params(actor, action, params), for_cluster=True)


@transaction.atomic
def set_state(operation_id: str, state: ClusterState) -> None:
    hold_until_commit(Lock.PLACEMENT)
    cluster = _cluster_of(Operation.objects.get(pk=operation_id))
    has_machines = cluster.hosts.filter(machine__joined=True).exists()
    if cluster.state != state and has_machines:
        cluster.state = state
        cluster.save(update_fields=["state"])
        events.record(SYSTEM, "updated", cluster)


@transaction.atomic
def release_machines(operation_id: str) -> int:
    hold_until_commit(Lock.PLACEMENT)
    operation = Operation.objects.get(pk=operation_id)
    actor, leaving = Actor(operation.actor, frozenset()), operation.plan.get("release", [])
    with because(operation.reason):
        if operation.cluster and operation.kind == "delete_cluster":
            clusters.dissolve(actor, operation.cluster)
        elif operation.cluster and leaving:
            reservations.release(actor, operation.cluster, leaving)
            events.record(actor, "updated", operation.cluster)
    return len(leaving)
