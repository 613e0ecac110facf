"""Decides which queued operations may start now. One transaction admits at a time, so no limit is ever exceeded."""

import uuid

from django.db import transaction
from django.db.models import Case, Prefetch, When, prefetch_related_objects
from django.utils import timezone

from inventory import events
from inventory.base.connections import isolated
from inventory.base.errors import Conflict
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.base.row_locks import try_lock_host_of, waiting_for_lock
from inventory.models import Batch, Host, Operation, OperationState, Role
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS, RECOVERY_MOVES
from inventory.policy.address_spaces import address_refusal
from inventory.policy.clusters.quorum import quorum_refusal
from inventory.policy.moves import deferral
from inventory.policy.refusals import state_refusal
from inventory.policy.routing import Route
from inventory.services.batches.batch_queries import batch_of
from inventory.services.hosts import ownership
from inventory.services.hosts.host_records import save_host
from inventory.services.operations.confirm import renew_deadline
from inventory.services.operations.finish import close, expiry_detail
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.operations.operation_requests import queue_timeout
from inventory.services.rollouts.wave_batches import why_held
from inventory.services.scheduling.capacity import Capacity, Verdict


def _queued_by_priority() -> list[Operation]:
    """List the moves of failovers and recoveries, then single requests, then batch items, each group oldest first."""
    priority = Case(When(kind__in=RECOVERY_MOVES, then=0), When(item=None, then=1), default=2)
    queued = Operation.objects.filter(state=OperationState.QUEUED).order_by(priority, "created_at")
    operations = list(queued)
    # Only those that have had to wait before are checked without locks.
    hosts = Prefetch("host", Host.objects.select_related("site").defer("hardware"))
    prefetch_related_objects([operation for operation in operations if operation.note], hosts)
    return operations


def _verdict(capacity: Capacity, operation: Operation, host: Host | None, blocked_by: str | None) -> Verdict:
    if (recovery_id := operation.deferred_by_id) and host:
        waits_for = deferral.standing(operation, host).waits_for
        # A request that has passed to another failover must be saved, even if its note is the same.
        return Verdict(waits_for if operation.deferred_by_id == recovery_id else "")
    if blocked_by:
        return Verdict(blocked_by)
    if operation.started_at and host and (operation.committed or operation.kind not in RECOVERY_MOVES):
        # What is left of a move concerns only the Ironic that owns the host now.
        return capacity.verdict(ACTIONS[operation.kind], host, host.ironic_id, None)
    return capacity.verdict(ACTIONS[operation.kind], host, operation.ironic_id, operation.target_id)


def admit_queued(blocked_by: str | None = None) -> None:
    """Start each queued operation that can start now, in order of priority.

    `blocked_by` says why nothing can start; requests then only expire and show that reason.
    """
    capacity = Capacity()
    for operation in _queued_by_priority():
        with isolated(f"Operation {operation.pk}"):
            # A check without locks, so that a long queue that cannot move costs little.
            waits_for = operation.note and _verdict(capacity, operation, operation.host, blocked_by).waits_for
            unchanged = waits_for and waits_for == operation.note and operation.expires_at > timezone.now()
            if not unchanged and _consider(operation.pk, blocked_by):
                capacity = Capacity()


@transaction.atomic
def _consider(operation_id: uuid.UUID, blocked_by: str | None) -> bool:
    hold_until_commit(Lock.ADMISSION)
    if not try_lock_host_of(operation_id):
        _note_locked_host(operation_id)
        return False
    operation, host = locked_operation(operation_id)
    if operation.state != OperationState.QUEUED:
        return False
    batch = _batch_of(operation)
    held = why_held(batch, host, operation.plan, admitting=True) if batch and host else ""
    if held and batch and batch.wave:
        _postpone_expiry(operation)
    if operation.expires_at <= timezone.now():
        close(SYSTEM, operation, host, OperationState.FAILED, "expired", expiry_detail(operation))
        return False
    waits_for, refused = _follow_move(operation, host) if operation.deferred_by_id and host else ("", None)
    waits_for = waits_for or ("" if refused else held)
    if host and not (operation.started_at or waits_for) and (refused := refused or _refusal(operation, host)):
        close(SYSTEM, operation, host, OperationState.FAILED, refused.code, refused.detail)
        return False

    verdict = Verdict(waits_for) if waits_for else _verdict(Capacity(), operation, host, blocked_by)
    if operation.ironic_id is None and not operation.note:
        # Its batch may be waiting to see where it goes.
        notify(Channel.OPERATIONS)
    if verdict.waits_for:
        if operation.note != verdict.waits_for:
            operation.note = verdict.waits_for
            operation.save(force_update=True)
            events.record(SYSTEM, "updated", operation)
        return False

    if operation.started_at:
        renew_deadline(operation)
    elif host:
        _reserve_node(operation, host, verdict.routed)
    operation.state, operation.note = OperationState.RUNNING, ""
    operation.started_at = operation.started_at or timezone.now()
    operation.save(force_update=True)
    events.record(SYSTEM, "started", operation)
    return True


def _batch_of(operation: Operation) -> Batch | None:
    """Return the batch of an operation that has not begun."""
    return None if operation.started_at else batch_of(operation)


def _postpone_expiry(operation: Operation) -> None:
    """Keep an operation from expiring while its rollout holds it, which may be for days."""
    timeout = queue_timeout(ACTIONS[operation.kind])
    if operation.expires_at < timezone.now() + timeout / 2:
        operation.expires_at = timezone.now() + timeout
        operation.save(update_fields=["expires_at"])


def _follow_move(request: Operation, host: Host) -> deferral.DeferralStatus:
    """Return where a deferred request stands. Once its host has moved, it becomes an ordinary one on the new owner."""
    standing = deferral.standing(request, host)
    if not (standing.waits_for or standing.refused):
        request.deferred_by, request.ironic, request.note = None, host.ironic, ""
    request.save(force_update=True)
    return standing


def _note_locked_host(operation_id: uuid.UUID) -> None:
    queued = Operation.objects.filter(pk=operation_id, state=OperationState.QUEUED, note="")
    if operation := queued.select_for_update(no_key=True, skip_locked=True).first():
        operation.note = waiting_for_lock(operation.subject_name)
        operation.save(update_fields=["note"])
        events.record(SYSTEM, "updated", operation)


def _refusal(operation: Operation, host: Host) -> Conflict | None:
    refused = state_refusal(ACTIONS[operation.kind], host, operation.params, operation.plan)
    if ACTIONS[operation.kind].needs_source and operation.target_id == host.ironic_id:
        refused = Conflict(f"{host} is in {host.ironic} already, so nothing was sent.", code="wrong_state")
    refused = refused or address_refusal(host, operation.target or (None if host.ironic_id else operation.ironic))
    # The words are kept on the operation, for anyone who sees the host's site.
    reader = Actor(SYSTEM.name, frozenset({(Role.VIEWER, host.site_id)}))
    return refused or quorum_refusal(
        host, operation.kind, operation.params, admitting=True, actor=reader, plan=operation.plan
    )


def _reserve_node(operation: Operation, host: Host, routed: Route | None) -> None:
    """Commit the UUID and epoch of the node that the operation will create, so that nobody mistakes it for
    another's.
    """
    if routed and routed.ironic:
        operation.ironic = routed.ironic
        if ACTIONS[operation.kind].registers_node:
            ownership.assign(host, routed.ironic, routed.reason)
            operation.new_epoch = host.epoch
        else:
            operation.target, host.node_uuid, host.routing_reason = routed.ironic, uuid.uuid4(), routed.reason
    if operation.target and not operation.params.get("dry_run"):
        operation.new_epoch = ownership.next_epoch(host)
    if operation.new_epoch:
        save_host(SYSTEM, host)
    operation.epoch = host.epoch
