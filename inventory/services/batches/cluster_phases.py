"""What each step of a cluster's operation asks of which hosts. A step is one batch, so it holds no slot."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from inventory import events
from inventory.base.errors import Conflict, OperationFailed, OperationOver
from inventory.base.locks import Lock, hold_until_commit
from inventory.base.reasons import with_reason
from inventory.models import Batch, Cluster, ClusterState, Host, HostState, Operation
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters import topology
from inventory.policy.clusters.outdated import Wanted
from inventory.policy.clusters.placement import CONTROL_PLANE, WORKER
from inventory.policy.clusters.quorum import OVERRIDE
from inventory.preflight.findings import SKIP_CHECKS
from inventory.services.batches.batch_requests import item_for, open_batch
from inventory.services.clusters import cluster_records, reservations
from inventory.services.clusters.membership import template_record
from inventory.services.hosts.host_records import apply_edit, save_host
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.operations.operation_requests import accept_for_host, queue_timeout, validate_params

UNLIMITED = 1000
_HOLDS_DATA = (HostState.PROVISIONED, HostState.FAILED)


@dataclass(frozen=True)
class Phase:
    kind: str
    # Of the hosts in this list of the plan, or else of all the cluster's.
    listed_in: str | None
    takes: Callable[[Host], bool]
    role: str | None = None
    # Returns the params that its batch shows, given the cluster's operation.
    params: Callable[[Operation], dict[str, Any]] = lambda operation: {}
    # The step is skipped unless the cluster's operation has this param set.
    only_with: str = ""
    # What a plan says that it does to the disks, with `{image}` filled in.
    effect: str = ""

    def is_wanted(self, operation: Operation) -> bool:
        return not self.only_with or bool(operation.params.get(self.only_with))


def _serves(host: Host) -> bool:
    return host.machine.joined and host.running


def _needs_cleaning(host: Host) -> bool:
    return host.state == HostState.ENROLLED or (host.state == HostState.AVAILABLE and host.uncleaned)


def _adopt_params(operation: Operation) -> dict[str, Any]:
    return {"take": operation.params.get("take", False), "protect": False}


def _provision_params(operation: Operation) -> dict[str, Any]:
    return {"image": operation.plan["image"]} | ({SKIP_CHECKS: True} if operation.params.get(SKIP_CHECKS) else {})


def _erase_params(operation: Operation) -> dict[str, Any]:
    return {OVERRIDE: True} if ACTIONS[operation.kind].ends_quorum or operation.params.get(OVERRIDE) else {}


def _stop_params(operation: Operation) -> dict[str, Any]:
    return {"action": "off" if operation.params.get("force") else "soft_off", OVERRIDE: True}


_provision = partial(
    Phase,
    "provision",
    "provision",
    lambda host: not host.running,
    params=_provision_params,
    effect="The root disk is overwritten with {image}.",
)
_erase = partial(
    Phase,
    "deprovision",
    "release",
    lambda host: host.state in _HOLDS_DATA,
    params=_erase_params,
    only_with="deprovision",
    effect="The running system is stopped, and every disk is erased.",
)
_stop = partial(Phase, "power", None, _serves, params=_stop_params)
_start = partial(Phase, "power", None, _serves, params=lambda operation: {"action": "on"})

PHASES = {
    "adopt_machines": Phase("adopt", None, lambda host: host.watched or host.marked_running, params=_adopt_params),
    "enroll_machines": Phase("enroll", "provision", lambda host: host.state in (HostState.NEW, HostState.DISCOVERED)),
    "clean_machines": Phase("clean", "provision", _needs_cleaning, effect="Every disk is erased."),
    "provision_control_plane": _provision(CONTROL_PLANE),
    "provision_workers": _provision(WORKER),
    "erase_workers": _erase(WORKER),
    "erase_control_plane": _erase(CONTROL_PLANE),
    "stop_workers": _stop(WORKER),
    "stop_control_plane": _stop(CONTROL_PLANE),
    "start_control_plane": _start(CONTROL_PLANE),
    "start_workers": _start(WORKER),
}


def _cluster_of(operation: Operation) -> Cluster:
    if operation.cluster is None:
        raise OperationOver("Its cluster was deleted.")
    return operation.cluster


@transaction.atomic
def batch_of(operation_id: str, step: str) -> Batch | None:
    """Return the step's batch, creating it the first time, or None if the step has no host to work on."""
    operation, _ = locked_operation(operation_id)
    if batch := operation.cluster_batches.filter(step=step).first():
        return batch
    phase = PHASES[step]
    if not phase.is_wanted(operation):
        return None
    listed = set(operation.plan.get(phase.listed_in, [])) if phase.listed_in else None
    hosts = [
        host
        for host in topology.hosts_of(_cluster_of(operation))
        if phase.role in (None, host.role) and (listed is None or str(host.pk) in listed) and phase.takes(host)
    ]
    if not hosts:
        return None
    _require_timely(operation)
    batch = Batch(kind=phase.kind, cluster_operation=operation, step=step, params=phase.params(operation))
    batch.actor, batch.user_id, batch.concurrency = operation.actor, operation.plan["user"], UNLIMITED
    # It names the cluster, so it is for those who see the cluster, even if its hosts are all in one site.
    open_batch(SYSTEM, batch, [item_for(host) for host in hosts], site_ids=_cluster_of(operation).site_ids)
    return batch


def _require_timely(operation: Operation) -> None:
    """Fail the operation if too long has passed since its last step, as when the workers were down for days."""
    children = Operation.objects.filter(item__batch__cluster_operation=operation)
    latest = children.aggregate(latest=Max("finished_at"))["latest"] or operation.created_at
    if timezone.now() - latest > queue_timeout(ACTIONS[operation.kind]):
        raise OperationFailed("It could not go on in time. Ask again if it is still wanted.", code="expired")


def accept_for_machine(actor: Actor, batch: Batch, host: Host) -> Operation:
    """Create a machine's operation when its cluster's batch reaches it. The caller holds the host's lock."""
    assert batch.cluster_operation
    action = ACTIONS[batch.kind]
    if host.cluster_id is None or host.cluster_id != batch.cluster_operation.cluster_id:
        raise Conflict(f"{host} has left the cluster, so it was left alone.", code="host_changed")
    if action.frees_running_host and host.protected and host.machine.protected_by_cluster:
        save_host(actor, host, "edited", apply_edit(host, {"protected": False}, host.site).changes())
    params = batch.params | (host.machine.config_drive if action.deploys else {})
    plan = template_record(Wanted(_cluster_of(batch.cluster_operation)), host) if action.deploys else None
    return accept_for_host(actor, action, host, validate_params(actor, action, params), for_cluster=True, plan=plan)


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
    with with_reason(operation.reason):
        if operation.cluster and ACTIONS[operation.kind].removes_subject:
            cluster_records.dissolve(actor, operation.cluster)
        elif operation.cluster and leaving:
            reservations.release(actor, operation.cluster, leaving)
            events.record(actor, "updated", operation.cluster)
    return len(leaving)
