"""One call of a step, and what follows from it: the next step, a wait, another attempt, or a failure."""

import logging
from dataclasses import dataclass
from datetime import timedelta

from django.db import InterfaceError, OperationalError
from django.utils import timezone
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from inventory.actions import ACTIONS
from inventory.errors import IronyardError, OperationFailed
from inventory.models import Ironic, Operation, OperationState, StepState
from inventory.nodes import Node
from inventory.services import progress
from inventory.services.operation_rows import read_operation, step_of
from inventory.steps import STEPS
from workflows.activities.attempt import Attempt
from workflows.activities.catalogue import STEP_FUNCTIONS
from workflows.activities.step_run import NeedsPerson, Pending, StepRun
from workflows.ironic.errors import Busy, Refused, Unavailable
from workflows.ironic.readings import Readings

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
# The pause after each failed attempt. The last repeats.
RETRY_SECONDS = (2, 4, 8, 15)
PERSON_SECONDS = 1
BUSY_SECONDS = 1
UNAVAILABLE_SECONDS = 3
# A step looks this often even at a node that does not change, for its deadline and for a cancellation.
QUIET_SECONDS = 10
INSTRUCTIONS = (
    "The machine is untouched, and its node may be left in maintenance. When the Ironic works again, confirm to try "
    "once more. To give up, cancel; the maintenance is then lifted as soon as that is safe."
)


@dataclass(frozen=True)
class Wait:
    seconds: float
    ironic: Ironic | None = None
    node: Node | None = None
    for_its_end: bool = False


def expected_error(code: str, detail: str, *, retry_in: float | None = None) -> ApplicationError:
    """Temporal logs no traceback for a benign error. The step's row has the cause."""
    return ApplicationError(
        detail,
        type=code,
        non_retryable=retry_in is None,
        next_retry_delay=timedelta(seconds=retry_in) if retry_in else None,
        category=ApplicationErrorCategory.BENIGN,
    )


def look(attempt: Attempt) -> Wait | None:
    """Call the attempt's present step once. None means that it is done."""
    run = StepRun(attempt)
    try:
        if run.step.state != StepState.SUCCEEDED:
            return _look(run)
    except IronyardError:
        if step_of(read_operation(run.id), run.name).state != StepState.SUCCEEDED:
            raise
    # An attempt that Temporal has given up on goes on until it hears of that, and has finished this step.
    attempt.go_on(None, Readings())
    return None


def _look(run: StepRun) -> Wait | None:
    if run.operation.state != OperationState.RUNNING:
        progress.require_current(run.operation, run.operation.host, run.step)
        if _overdue(run):
            raise OperationFailed(f"Nobody confirmed it in time. {run.operation.note}", code="unconfirmed")
        return Wait(PERSON_SECONDS)
    try:
        return _call_step(run)
    except NeedsPerson as need:
        progress.wait_for_person(run.id, run.name, str(need))
    except OperationFailed as failure:
        if not STEPS[run.name].must_succeed and not Operation.objects.filter(pk=run.id, committed=True).exists():
            raise
        progress.wait_for_person(run.id, run.name, f"{failure.detail} {INSTRUCTIONS}", failure.detail)
    return Wait(PERSON_SECONDS)


def _call_step(run: StepRun) -> Wait | None:
    try:
        detail = STEP_FUNCTIONS[run.name](run)
    except Pending as pending:
        wait = (
            Wait(QUIET_SECONDS, run.ironic, pending.node, pending.for_its_end)
            if pending.node
            else Wait(pending.seconds)
        )
        return _waiting(run, wait, pending.detail)
    except Busy as error:
        return _waiting(run, Wait(BUSY_SECONDS), str(error))
    except Refused as error:
        raise OperationFailed(
            f"'{run.step.title}' was refused. {error} Mend the cause, then retry.", code="ironic_refused"
        ) from None
    except Unavailable as error:
        # Once the machine is at work, only the deadline ends the wait: the work goes on without us.
        if STEPS[run.name].outlasts_outage or (run.step.intents and ACTIONS[run.operation.kind].changes_power):
            progress.describe_step(run.id, run.name, error=str(error))
            return _waiting(run, Wait(UNAVAILABLE_SECONDS), f"Waiting for {run.ironic} to answer.")
        raise _failed_attempt(run, "ironic_unavailable", str(error)) from None
    except (IronyardError, NeedsPerson, OperationalError, InterfaceError):
        raise
    except Exception as error:
        logger.exception("Step %s of operation %s broke", run.name, run.id)
        raise _failed_attempt(
            run, "internal_error", f"Ironyard broke ({type(error).__name__}); see the worker's log."
        ) from None
    run.finish(detail)
    return None


def _overdue(run: StepRun) -> bool:
    return run.step.deadline is not None and timezone.now() >= run.step.deadline


def _waiting(run: StepRun, wait: Wait, detail: str | None) -> Wait:
    progress.require_current(run.operation, run.operation.host, run.step)
    if _overdue(run):
        raise OperationFailed(
            f"'{run.step.title}' did not finish by its deadline. {detail or run.step.detail} "
            "Look at the machine and its Ironic, then retry.",
            code="deadline_passed",
        )
    if detail and detail != run.step.detail:
        progress.describe_step(run.id, run.name, detail=detail)
    return wait


def _failed_attempt(run: StepRun, code: str, cause: str) -> Exception:
    if run.step.attempts >= MAX_ATTEMPTS or _overdue(run):
        detail = f"'{run.step.title}' failed after {run.step.attempts} attempts. {cause} Retry when that is mended."
        return OperationFailed(detail, code=code)
    progress.describe_step(run.id, run.name, error=cause)
    return expected_error(code, cause, retry_in=RETRY_SECONDS[: run.step.attempts][-1])
