"""Cancelling ends a queued or waiting operation at once, and asks a running one to roll back."""

from uuid import UUID

from django.db import transaction

from inventory import events
from inventory.base.errors import Conflict, IronyardError
from inventory.base.locks import Channel, notify
from inventory.models import Operation, OperationState, Role, StepState
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.steps import STEPS
from inventory.services.operations.finish import close
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.operations.operation_requests import get_operation


def cancel_refusal(actor: Actor, operation: Operation) -> IronyardError | None:
    if lacking := actor.lacks_any(Role.OPERATOR, operation.sites):
        return lacking
    if not operation.is_open:
        return Conflict(f"The operation has ended ({operation.state}).", code="operation_ended")
    if not ACTIONS[operation.kind].cancellable:
        return Conflict(
            f"A {operation.kind} operation takes effect at once, so it cannot be cancelled.", code="too_late"
        )
    if operation.committed and operation.state == OperationState.RUNNING:
        return Conflict("The operation is past its point of no return, and only goes forward.", code="too_late")
    for step in operation.timeline:
        if step.state == StepState.RUNNING and step.intents and not STEPS[step.name].cancellable:
            return Conflict(
                f"'{step.title}' has begun, and cannot be cancelled. Once it is done, what follows can be.",
                code="too_late",
            )
    return None


@transaction.atomic
def cancel_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    """Cancel an operation. A queued or waiting one ends now, and a running one sends nothing more and rolls back."""
    if lacking := actor.lacks_any(Role.OPERATOR, get_operation(actor, operation_id).sites):
        raise lacking
    operation, host = locked_operation(operation_id)
    if operation.state == OperationState.CANCELLED or (operation.state == OperationState.RUNNING and operation.ending):
        return operation
    if refused := cancel_refusal(actor, operation):
        raise refused
    detail = f"{actor.name} cancelled it."
    if operation.state != OperationState.RUNNING:
        close(
            actor, operation, host, OperationState.CANCELLED, "cancelled", f"{operation.error_detail} {detail}".strip()
        )
    else:
        operation.ending, operation.error_code, operation.error_detail = OperationState.CANCELLED, "cancelled", detail
        operation.note = "Cancelling."
        operation.save()
        events.record(actor, "cancelling", operation)
        notify(Channel.OPERATIONS)
    return operation
