"""This module calls a step once, and decides what follows: the next step, a wait, another attempt, or a failure."""

import logging
from dataclasses import dataclass

from django.db import InterfaceError, OperationalError
from django.utils import timezone
from temporalio.exceptions import ApplicationError

from inventory.base.errors import IronyardError, OperationFailed
from inventory.models import Ironic, Operation, OperationState, StepState
from inventory.nodes.node_fields import Node
from inventory.policy.actions import ACTIONS
from inventory.policy.steps import STEPS
from inventory.services.operations import progress, suspension
from inventory.services.operations.finish import INTERNAL_ERROR, describe_bug
from inventory.services.operations.operation_queries import read_operation, step_of
from workflows.activities import results
from workflows.contracts import Suspension
from workflows.ironic.errors import Busy, NoLink, Refused, Unavailable
from workflows.runtime.timings import Timings
from workflows.steps.attempt import Attempt
from workflows.steps.registry import STEP_FUNCTIONS
from workflows.steps.step_run import NeedsPerson, Pending, StepRun
from workflows.temporal.errors import expected_error

logger = logging.getLogger(__name__)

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


def poll_step(attempt: Attempt) -> Wait | Suspension | None:
    """Call the attempt's present step once. None means that it is done, and a suspension ends the activity."""
    run = StepRun(attempt)
    try:
        if run.step.state != StepState.SUCCEEDED:
            return _call_or_suspend(run, attempt)
    except IronyardError:
        if step_of(read_operation(run.id), run.name).state != StepState.SUCCEEDED:
            raise
    # An attempt that Temporal has given up on goes on until it hears of that, and has finished this step.
    attempt.go_on(None)
    return None


def _call_or_suspend(run: StepRun, attempt: Attempt) -> Wait | Suspension | None:
    # A step is still pending if the operation was not running when this attempt began.
    if run.operation.state != OperationState.RUNNING or run.step.state == StepState.PENDING:
        return _suspend(attempt)
    try:
        return _call_step(run)
    except NeedsPerson as need:
        progress.wait_for_person(run.id, run.name, str(need))
    except OperationFailed as failure:
        if not STEPS[run.name].must_succeed and not Operation.objects.filter(pk=run.id, committed=True).exists():
            raise
        progress.wait_for_person(run.id, run.name, f"{failure.detail} {INSTRUCTIONS}", failure.detail)
    return _suspend(attempt)


def _suspend(attempt: Attempt) -> Wait | Suspension:
    if suspended := suspension.suspend(attempt.operation_id, attempt.name):
        return results.suspension_of(*suspended)
    # The operation has just been confirmed or admitted.
    attempt.has_begun = False
    return Wait(0)


def _call_step(run: StepRun) -> Wait | None:
    try:
        run.finish(STEP_FUNCTIONS[run.name](run))
    except Pending as pending:
        wait = (
            Wait(run.timings.quiet_node_poll, run.ironic, pending.node, pending.for_its_end)
            if pending.node
            else Wait(run.timings.step_poll if pending.seconds is None else pending.seconds)
        )
        return _waiting(run, wait, pending.detail)
    except Busy as error:
        return _waiting(run, Wait(run.timings.busy_retry), str(error))
    except Refused as error:
        raise OperationFailed(
            f"'{run.step.title}' was refused. {error} Fix the cause, then retry.", code="ironic_refused"
        ) from None
    except NoLink as error:
        progress.describe_step(run.id, run.name, error=str(error))
        return _waiting(run, Wait(run.timings.unavailable_retry), f"Waiting for the link. {error}")
    except Unavailable as error:
        # Once the machine is at work, only the deadline ends the wait: the work goes on without us.
        if STEPS[run.name].outlasts_outage or (run.step.intents and ACTIONS[run.operation.kind].changes_power):
            progress.describe_step(run.id, run.name, error=str(error))
            return _waiting(run, Wait(run.timings.unavailable_retry), f"Waiting for {run.ironic} to answer.")
        raise _failed_attempt(run, "ironic_unavailable", str(error)) from None
    except (IronyardError, NeedsPerson, OperationalError, InterfaceError):
        raise
    except Exception as error:
        logger.exception("Step %s of operation %s broke", run.name, run.id)
        raise _failed_attempt(run, INTERNAL_ERROR, describe_bug(error)) from None
    return None


def _overdue(run: StepRun) -> bool:
    return run.step.deadline is not None and timezone.now() >= run.step.deadline


def _waiting(run: StepRun, wait: Wait, detail: str | None) -> Wait:
    progress.require_current(run.operation, run.operation.host, run.step)
    if _overdue(run):
        raise OperationFailed(
            f"'{run.step.title}' did not finish by its deadline. {detail or run.step.detail} "
            "Check the machine and its Ironic, then retry.",
            code="deadline_passed",
        )
    if detail and detail != run.step.detail:
        progress.describe_step(run.id, run.name, detail=detail)
    return wait


def _failed_attempt(run: StepRun, code: str, cause: str) -> Exception:
    failures = progress.count_failure(run.id, run.name)
    if failures >= run.timings.max_attempts or _overdue(run):
        detail = f"'{run.step.title}' failed after {failures} attempts. {cause} Retry when that is fixed."
        return OperationFailed(detail, code=code)
    progress.describe_step(run.id, run.name, error=cause)
    return expected_error(code, cause, retry_in=run.timings.retry_pauses[:failures][-1])


def error_after_bug(operation_id: str, name: str, bug: Exception, timings: Timings) -> ApplicationError:
    """Count a bug in the code around a step as a failed attempt, and return the error for Temporal."""
    failures, cause = progress.count_failure(operation_id, name), describe_bug(bug)
    if failures < timings.max_attempts:
        return expected_error(INTERNAL_ERROR, cause, retry_in=timings.retry_pauses[:failures][-1])
    try:
        progress.fail_step(operation_id, name, INTERNAL_ERROR, cause)
    except Exception:
        # The workflow passes the error on to the rollback, which records it.
        logger.exception("The failure of step %s of operation %s could not be recorded", name, operation_id)
    return expected_error(INTERNAL_ERROR, cause)
