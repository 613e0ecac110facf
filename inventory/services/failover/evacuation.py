"""What a drain, a failover and a recovery change in our records."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from inventory import events
from inventory.models import OPEN_STATES, Batch, Fencing, Host, Ironic, Operation, OperationState, Tombstone
from inventory.nodes import node_states
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS
from inventory.policy.moves.bmc_fencing import fences_bmcs
from inventory.policy.steps import FENCE_BMC
from inventory.services.batches.batch_requests import item_for, open_batch
from inventory.services.operations.finish import INTERRUPTED, close
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.operations.operation_requests import supersede

UNLIMITED = 1000
TARGET_FENCED = "target_fenced"


@transaction.atomic
def require_bmc_fences(failover: Operation) -> None:
    """Have each of its moves fence at the BMC. A later edit of the policy must not leave a host with no fence."""
    operation, _ = locked_operation(failover.pk)
    operation.plan[FENCE_BMC] = True
    operation.save(update_fields=["plan"])


def interrupt_operations(failover: Operation) -> int:
    """Close what is open on the fenced Ironic. No undo could reach it, and nothing is asked again by itself."""
    if not fences_bmcs(failover):
        # The fence covers the nodes of forgotten hosts too, so their machines may be enrolled elsewhere.
        Tombstone.objects.filter(ironic=failover.ironic).update(machine_keys=[])
    # This comes first, so that a move which commits meanwhile is found below, among those on the fenced Ironic.
    _stop_incoming_moves(failover)
    on_it = Q(host__ironic=failover.ironic) | Q(host__isnull=False, host__ironic=None, ironic=failover.ironic)
    open_there = Operation.objects.filter(on_it, state__in=OPEN_STATES, deferred_by=None).exclude(
        kind=ACTIONS[failover.kind].host_kind
    )
    operation_ids = list(open_there.values_list("pk", flat=True))
    for operation_id in operation_ids:
        with transaction.atomic():
            _interrupt(failover, *locked_operation(operation_id))
    return len(operation_ids)


def _stop_incoming_moves(failover: Operation) -> None:
    """Roll back the moves into the fenced Ironic that have not committed.

    Admission starts no new one while the failover is open.
    """
    incoming = Operation.objects.filter(target=failover.ironic, state__in=OPEN_STATES, host__isnull=False)
    operation_ids = list(incoming.exclude(host__ironic=failover.ironic).values_list("pk", flat=True))
    detail = f"{failover.ironic} is being failed over, so the host was not moved there. Choose another target."
    for operation_id in operation_ids:
        _stop_move(operation_id, detail)


@transaction.atomic
def _stop_move(operation_id: UUID, detail: str) -> None:
    operation, host = locked_operation(operation_id)
    if not operation.is_open or operation.committed or operation.ending:
        return
    if operation.started_at is None:
        close(SYSTEM, operation, host, OperationState.FAILED, TARGET_FENCED, detail)
    else:
        operation.ending, operation.error_code, operation.error_detail = OperationState.FAILED, TARGET_FENCED, detail
        operation.save(update_fields=["ending", "error_code", "error_detail"])
        events.record(SYSTEM, "updated", operation)


def _interrupt(failover: Operation, operation: Operation, host: Host | None) -> None:
    began = operation.started_at is not None
    what = (
        "was under way. Check the machine before you ask again"
        if began
        else "was queued. Ask again if it is still wanted"
    )
    detail = f"{failover.ironic} was failed over while this {operation.kind} {what}."
    supersede(SYSTEM, operation.pk, host, OperationState.FAILED, detail, INTERRUPTED if began else "superseded")


def was_caught_at_work(host: Host) -> bool:
    return host.error_code == INTERRUPTED or (host.node_state or "enroll") not in node_states.SETTLED


def clear_for_rehoming(failover: Operation, host: Host) -> dict[str, Any]:
    """Close the locked host's operation, unless that waits for the move. Returns the params that its move needs."""
    if host.operation and not host.operation.deferred_by_id:
        _interrupt(failover, host.operation, host)
    # An Ironic that is passive, or shut out of the BMC, may still finish what it had begun through the agent.
    may_run = fences_bmcs(failover) or (failover.ironic and failover.ironic.fencing == Fencing.PASSIVE)
    return {"hold": True} if was_caught_at_work(host) and may_run else {}


@transaction.atomic
def open_batch_of(parent: Operation, node_uuids: Collection[str] | None = None) -> Batch:
    """Return the batch of the Ironic's managed hosts, or of those with these nodes, creating it the first time."""
    operation, _ = locked_operation(parent.pk)
    if batch := Batch.objects.filter(parent=operation).first():
        return batch
    assert operation.ironic
    hosts = operation.ironic.hosts.filter(managed=True).order_by("name")
    batch = Batch(kind=ACTIONS[operation.kind].host_kind, parent=operation, actor=operation.actor)
    batch.params = {"target": operation.target.name} if operation.target else {}
    batch.concurrency, batch.max_failures = (
        operation.params.get("concurrency", UNLIMITED),
        operation.params.get("max_failures"),
    )
    items = [item_for(host) for host in hosts if node_uuids is None or str(host.node_uuid) in node_uuids]
    open_batch(SYSTEM, batch, items, site_ids=[operation.ironic.site_id])
    return batch


@transaction.atomic
def hand_over_intake(source: Ironic, target: Ironic | None) -> None:
    """Stop the source from accepting hosts. If no Ironic in its site then accepts any, the target does."""
    ironics = {
        each.pk: each
        for each in Ironic.objects.select_for_update(no_key=True).filter(site=source.site_id).order_by("pk")
    }
    if not ironics[source.pk].accepts_hosts:
        return
    changed = [ironics[source.pk]]
    if target and target.pk in ironics and sum(each.accepts_hosts for each in ironics.values()) == 1:
        changed.append(ironics[target.pk])
    for ironic in changed:
        ironic.accepts_hosts = not ironic.accepts_hosts
        ironic.save(update_fields=["accepts_hosts"])
        events.record(
            SYSTEM,
            "edited",
            ironic,
            {"accepts_hosts": {"before": not ironic.accepts_hosts, "after": ironic.accepts_hosts}},
        )
