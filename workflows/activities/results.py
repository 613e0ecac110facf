"""This module builds, from an operation's rows, the results that activities return to Temporal."""

import math
from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from inventory.models import Batch, Operation, OperationState, StepState
from inventory.services.operations.operation_queries import read_operation, step_of
from workflows.contracts import ActivityResult, Outcome, StepResult, Suspension, Tally

# Temporal limits the size of a history. The operation's page has the whole text.
MAX_LINE_LENGTH = 2000
# A wait that is past its deadline by this worker's clock is not repeated more often than this.
SHORTEST_WAIT_SECONDS: dict[str, int] = {OperationState.WAITING: 1, OperationState.QUEUED: 60}


def result_of(operation_id: str, names: Sequence[str], waiting: Suspension | None) -> ActivityResult:
    """Return the lines of these steps, whichever attempt finished them."""
    operation = read_operation(operation_id)
    done = [step for name in names if (step := step_of(operation, name)).state == StepState.SUCCEEDED]
    lines = [StepResult(step.name, step.detail[:MAX_LINE_LENGTH]) for step in done]
    return ActivityResult(lines, waiting) if operation.is_open else ActivityResult(lines, outcome=outcome_of(operation))


def outcome_of(operation: Operation) -> Outcome:
    detail = operation.note if operation.state == OperationState.SUCCEEDED else operation.error_detail
    batches = Batch.objects.filter(Q(parent=operation) | Q(cluster_operation=operation)).order_by("created_at")
    tallies = [] if operation.subject_type == "host" else [_tally(batch) for batch in batches]
    return Outcome(operation.state, operation.error_code, detail, tallies)


def _tally(batch: Batch) -> Tally:
    counts = batch.counts
    return Tally(
        str(batch.pk),
        hosts=sum(counts.values()),
        succeeded=counts[OperationState.SUCCEEDED],
        failed=counts[OperationState.FAILED],
        cancelled=counts[OperationState.CANCELLED],
    )


def suspension_of(operation: Operation, deadline: datetime) -> Suspension:
    waits = operation.state == OperationState.WAITING
    reason = "Waiting for confirmation:" if waits else f"Confirmed by {operation.confirmed_by}, and queued."
    seconds = max(math.ceil((deadline - timezone.now()).total_seconds()), SHORTEST_WAIT_SECONDS[operation.state])
    return Suspension(f"{reason} {operation.note[:MAX_LINE_LENGTH]}".strip(), seconds)
