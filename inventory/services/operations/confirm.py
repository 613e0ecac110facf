"""Confirming lets an operation that waits for a person go on."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from inventory import events
from inventory.base.errors import Conflict, IronyardError
from inventory.base.locks import Channel, notify
from inventory.models import Operation, OperationState, Role, StepState
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.moves.bmc_fencing import unfenced_moves
from inventory.policy.steps import STEPS
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.operations.operation_requests import HARMLESS_QUEUE_EXPIRY, get_operation


def confirm_refusal(actor: Actor, operation: Operation) -> IronyardError | None:
    lacking = actor.lacks_any(Role.OPERATOR, operation.sites)
    lacking = lacking or (actor.lacks(Role.OPERATOR, operation.target.site) if operation.target else None)
    if lacking or operation.state == OperationState.WAITING or unfenced_moves(operation).exists():
        return lacking
    return Conflict(f"The operation is {operation.state}, and waits for nobody.", code="not_waiting")


@transaction.atomic
def confirm_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    """Let a waiting operation go on. One that needs a slot queues for it again.

    A running failover is confirmed for all the hosts that it cannot fence at their BMCs, now or later.
    """
    if lacking := actor.lacks_any(Role.OPERATOR, get_operation(actor, operation_id).sites):
        raise lacking
    operation, _ = locked_operation(operation_id)
    if refused := confirm_refusal(actor, operation):
        raise refused
    now = timezone.now()
    operation.state = OperationState.QUEUED if ACTIONS[operation.kind].lane else OperationState.RUNNING
    operation.confirmed_by, operation.note, operation.expires_at = actor.name, "", now + HARMLESS_QUEUE_EXPIRY
    operation.save()
    for step in operation.timeline:
        if step.state == StepState.RUNNING:
            step.confirmed_by = actor.name
            step.save(update_fields=["confirmed_by"])
    if operation.state == OperationState.RUNNING:
        renew_deadline(operation)
    events.record(actor, "confirmed", operation)
    notify(Channel.OPERATIONS)
    return operation


def renew_deadline(operation: Operation) -> None:
    for step in operation.timeline:
        if step.state == StepState.RUNNING:
            step.deadline = timezone.now() + timedelta(seconds=STEPS[step.name].deadline_seconds)
            step.save(update_fields=["deadline"])
