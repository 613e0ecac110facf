"""Which queued operations may start now. One transaction admits at a time, so no limit is ever exceeded."""

import uuid

from django.db import transaction
from django.utils import timezone

from inventory import events, prepared
from inventory.access import SYSTEM, Actor
from inventory.actions import ACTIONS, state_refusal
from inventory.connections import isolated
from inventory.errors import Conflict
from inventory.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import Host, Operation, OperationState, Role
from inventory.quorum import quorum_refusal
from inventory.routing import Route
from inventory.services import ownership
from inventory.services.capacity import Capacity, Verdict
from inventory.services.closing import close
from inventory.services.hosts import save_host
from inventory.services.operation_rows import locked_operation
from inventory.services.steering import renew_deadline

_queued = prepared.Prepared(
    lambda: (
        Operation.objects.filter(state=OperationState.QUEUED)
        .select_related("host__site")
        .defer("host__hardware")
        .order_by("created_at")
    )
)


def _verdict(capacity: Capacity, operation: Operation, host: Host | None, blocked_by: str | None) -> Verdict:
    if blocked_by:
        return Verdict(blocked_by)
    if operation.started_at and host:
        # What is left of a move concerns only the Ironic that owns the host now.
        return capacity.verdict(ACTIONS[operation.kind], host, host.ironic_id, None)
    return capacity.verdict(ACTIONS[operation.kind], host, operation.ironic_id, operation.target_id)


def admit_queued(blocked_by: str | None = None) -> None:
    """Oldest first. `blocked_by` says why nothing can start; requests then only expire and show that reason."""
    capacity = Capacity()
    for operation in _queued():
        with isolated(f"Operation {operation.pk}"):
            # A look without locks, so that a long queue that cannot move costs little.
            waits_for = operation.note and _verdict(capacity, operation, operation.host, blocked_by).waits_for
            unchanged = waits_for and waits_for == operation.note and operation.expires_at > timezone.now()
            if not unchanged and _consider(operation.pk, blocked_by):
                capacity = Capacity()


@transaction.atomic
def _consider(operation_id: uuid.UUID, blocked_by: str | None) -> bool:
    hold_until_commit(Lock.ADMISSION)
    operation, host = locked_operation(operation_id)
    if operation.state != OperationState.QUEUED:
        return False
    if operation.expires_at <= timezone.now():
        close(SYSTEM, operation, host, OperationState.FAILED, "expired", expiry_detail(operation))
        return False
    if host and not operation.started_at and (refused := _refusal(operation, host)):
        close(SYSTEM, operation, host, OperationState.FAILED, refused.code, refused.detail)
        return False

    verdict = _verdict(Capacity(), operation, host, blocked_by)
    if operation.ironic_id is None and not operation.note:
        # Its batch may be waiting to see where it goes.
        notify(Channel.OPERATIONS)
    if verdict.waits_for:
        if operation.note != verdict.waits_for:
            operation.note = verdict.waits_for
            prepared.update(operation)
            events.record(SYSTEM, "updated", operation)
        return False

    if operation.started_at:
        renew_deadline(operation)
    elif host:
        _reserve_node(operation, host, verdict.routed)
    operation.state, operation.note = OperationState.RUNNING, ""
    operation.started_at = operation.started_at or timezone.now()
    prepared.update(operation)
    events.record(SYSTEM, "started", operation)
    return True


def _refusal(operation: Operation, host: Host) -> Conflict | None:
    refused = state_refusal(ACTIONS[operation.kind], host)
    # The words are kept on the operation, for anyone who sees the host's site.
    reader = Actor(SYSTEM.name, frozenset({(Role.VIEWER, host.site_id)}))
    return refused or quorum_refusal(host, operation.kind, operation.params, admitting=True, actor=reader)


def _reserve_node(operation: Operation, host: Host, routed: Route | None) -> None:
    """The node that the operation is about to create gets its UUID and epoch first, so that nobody mistakes it."""
    if routed and routed.ironic:
        operation.ironic = routed.ironic
        if operation.kind == "enroll":
            ownership.assign(host, routed.ironic, routed.reason)
            operation.new_epoch = host.epoch
        else:
            operation.target, host.node_uuid, host.routing_reason = routed.ironic, uuid.uuid4(), routed.reason
    if operation.target and not operation.params.get("dry_run"):
        operation.new_epoch = ownership.next_epoch(host)
    if operation.new_epoch:
        save_host(SYSTEM, host)
    operation.epoch = host.epoch


def expiry_detail(operation: Operation) -> str:
    cause = f"{operation.note} " if operation.note else ""
    if operation.confirmed_by:
        return f"It could not go on in time. {cause}Its node may be left in maintenance."
    return f"It could not start in time, and nothing was sent. {cause}Ask again if it is still wanted."
