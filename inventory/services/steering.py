"""Cancelling, confirming and retrying operations."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from inventory import events
from inventory.access import Actor
from inventory.actions import ACTIONS
from inventory.errors import Conflict, IronyardError
from inventory.locks import Channel, notify
from inventory.models import Operation, OperationState, Role, StepState
from inventory.services.closing import close
from inventory.services.operation_rows import locked_operation
from inventory.services.operations import HARMLESS_QUEUE_EXPIRY, get_operation, request_operation
from inventory.steps import STEPS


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
    return None


@transaction.atomic
def cancel_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    """A queued or waiting operation ends now. A running one sends nothing more, and ends when it has wound down."""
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


def confirm_refusal(actor: Actor, operation: Operation) -> IronyardError | None:
    lacking = actor.lacks_any(Role.OPERATOR, operation.sites)
    lacking = lacking or (actor.lacks(Role.OPERATOR, operation.target.site) if operation.target else None)
    if lacking or operation.state == OperationState.WAITING:
        return lacking
    return Conflict(f"The operation is {operation.state}, and waits for nobody.", code="not_waiting")


@transaction.atomic
def confirm_operation(actor: Actor, operation_id: UUID | str) -> Operation:
    """Let a waiting operation go on. One that needs a slot queues for it again."""
    get_operation(actor, operation_id)
    operation, _ = locked_operation(operation_id)
    if refused := confirm_refusal(actor, operation):
        raise refused
    now = timezone.now()
    operation.state = OperationState.QUEUED if ACTIONS[operation.kind].lane else OperationState.RUNNING
    operation.confirmed_by, operation.note, operation.expires_at = actor.name, "", now + HARMLESS_QUEUE_EXPIRY
    operation.save()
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


def retry_refusal(operation: Operation) -> Conflict | None:
    if operation.state not in (OperationState.FAILED, OperationState.CANCELLED):
        return Conflict("Only a failed or cancelled operation can be retried.", code="wrong_state")
    if operation.subject_type == "cluster" and not operation.cluster_id:
        return Conflict("Its cluster has been deleted.", code="wrong_state")
    if ACTIONS[operation.kind].internal:
        return Conflict(
            "Ask for the failover or the recovery again. It takes only the hosts that are left.", code="wrong_state"
        )
    return None


@transaction.atomic
def retry_operation(actor: Actor, operation_id: UUID | str, *, key: str | None = None) -> Operation:
    """Ask again for what a failed or cancelled operation asked, with its user data and today's image."""
    operation = get_operation(actor, operation_id)
    if refused := retry_refusal(operation):
        raise refused
    params = operation.params | operation.secret_params.get("params", {})
    request = {"kind": operation.kind, operation.subject_type: operation.subject_id, "params": params}
    again = request_operation(actor, request, key=key)
    if any(set(again.plan.get(part, [])) - set(operation.plan.get(part, [])) for part in ("provision", "release")):
        raise Conflict(
            "The cluster has changed, so this would now touch other hosts. Ask for it anew.", code="plan_changed"
        )
    return again
