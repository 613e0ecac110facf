"""A workflow suspends itself while its operation waits for a person, or queues again after a confirmation.

The row records the state that the workflow saw. Whatever changes the row later thereby makes a signal due, and the
signal stays due until the workflow has resumed, whichever process dies.
"""

from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from inventory.base.errors import OperationFailed
from inventory.models import Operation, OperationState, Step, StepState
from inventory.services.operations.operation_queries import locked_operation, step_of
from inventory.services.operations.progress import require_current


@transaction.atomic
def suspend(operation_id: str, name: str) -> tuple[Operation, datetime] | None:
    """Record that the workflow waits at this step, and return the wait's deadline. None means that it may go on."""
    operation, host = locked_operation(operation_id)
    require_current(operation, host, step_of(operation, name))
    if operation.state == OperationState.RUNNING:
        return None
    # Admission ends a queued operation when it expires.
    deadline = operation.expires_at
    if operation.state == OperationState.WAITING:
        # The last step to have begun is the one that asked.
        deadline = [step.deadline for step in operation.timeline if step.deadline][-1]
        if deadline <= timezone.now():
            raise OperationFailed(f"Nobody confirmed it in time. {operation.note}", code="unconfirmed")
    operation.suspended_in = operation.state
    operation.save(update_fields=["suspended_in"])
    return operation, deadline


def changed_since_suspension() -> list[Operation]:
    """Return the operations whose workflows are due a signal: they have another state, or have to roll back."""
    going_forward = Step.objects.filter(operation=OuterRef("pk"), state=StepState.RUNNING, undo=False)
    changed = ~Q(state=F("suspended_in")) | (~Q(ending="") & Exists(going_forward))
    return list(Operation.objects.exclude(suspended_in="").filter(changed).only("state", "expires_at"))


def clear_suspension(operation_id: UUID) -> None:
    Operation.objects.filter(pk=operation_id).update(suspended_in="")
