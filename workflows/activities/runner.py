"""Runs steps as a Temporal activity: looks on their Ironic's threads, waits between looks, and records the results."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from weakref import WeakValueDictionary

from django.db import InterfaceError, OperationalError
from django.utils import timezone
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from inventory import context
from inventory.actions import ACTIONS
from inventory.errors import IronyardError, OperationFailed, OperationOver
from inventory.models import Ironic, Operation, OperationState, Step, StepState
from inventory.nodes import Node
from inventory.services import progress
from inventory.services.operation_rows import read_operation, step_of
from inventory.steps import STEPS
from workflows.activities.attempt import Attempt
from workflows.activities.catalogue import STEP_FUNCTIONS
from workflows.activities.step_run import NeedsPerson, Pending, StepRun
from workflows.contracts import BEGIN_WIND_DOWN, END_OPERATION, RUN_STEPS, Ending, StepCall
from workflows.ironic.errors import Busy, Refused, Unavailable
from workflows.ironic.node_watch import NodeWatch
from workflows.ironic.readings import Readings
from workflows.planning import step_call
from workflows.precedence import Precedence
from workflows.threads import Threads

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 5
# The pause after each failed attempt. The last repeats.
RETRY_SECONDS = (2, 4, 8, 15)
HEARTBEAT_SECONDS = 2.5
PERSON_SECONDS = 1
BUSY_SECONDS = 1
UNAVAILABLE_SECONDS = 3
# A step looks this often even at a node that does not change, for its deadline and for a cancellation.
QUIET_SECONDS = 10
UNKNOWN = Ending("failed", "restored", "The database was restored from a backup that is older than this operation.")
INSTRUCTIONS = (
    "The machine is untouched, and its node may be left in maintenance. When the Ironic works again, confirm to try "
    "once more. To give up, cancel; the maintenance is then lifted as soon as that is safe."
)


@dataclass(frozen=True)
class _Wait:
    seconds: float
    ironic: Ironic | None = None
    node: Node | None = None
    for_its_end: bool = False


class StepRunner:
    def __init__(self, threads: Threads, precedence: Precedence) -> None:
        self._threads, self._precedence = threads, precedence
        self._watch = NodeWatch(threads)
        # An attempt that Temporal has given up on may still be in a call; the next one waits for it.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._alarms: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    def wake(self, operation_id: str) -> None:
        """Have its step look now, if that waits in this worker."""
        if alarm := self._alarms.get(operation_id):
            alarm.set()

    def activities(self) -> list[Callable[..., Any]]:
        return [*map(self._activity, STEP_FUNCTIONS), self.run_steps, self.begin_wind_down, self.end_operation]

    def _activity(self, name: str) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def step(operation_id: str) -> None:
            await self.run_steps(operation_id, [name])

        return step

    @activity.defn(name=RUN_STEPS)
    async def run_steps(self, operation_id: str, names: list[str]) -> None:
        context.operation_id.set(operation_id)
        attempt = Attempt(operation_id, names)
        beating = asyncio.create_task(_keep_beating(attempt))
        try:
            await self._run(attempt)
        finally:
            beating.cancel()

    async def _run(self, attempt: Attempt) -> None:
        """An error that is not marked final has Temporal make another attempt."""
        operation_id = attempt.operation_id
        turn = self._turns.setdefault(operation_id, asyncio.Lock())
        try:
            while True:
                alarm = self._alarms[operation_id] = asyncio.Event()
                async with turn:
                    wait = await self._go_until_a_wait(attempt)
                if wait is None:
                    return
                await self._wait(wait, alarm)
        except IronyardError as error:
            if not isinstance(error, OperationOver):
                logger.info("Operation %s failed: %s", operation_id, error.detail)
                await self._threads.on_database(
                    progress.fail_step, operation_id, attempt.name, error.code, error.detail
                )
            raise _expected(error.code, error.detail) from None
        except (Operation.DoesNotExist, Step.DoesNotExist):
            raise _expected(UNKNOWN.code, UNKNOWN.detail) from None
        except (OperationalError, InterfaceError):
            raise _expected(
                "database_unavailable", "The database is unavailable.", retry_in=UNAVAILABLE_SECONDS
            ) from None

    async def _go_until_a_wait(self, attempt: Attempt) -> _Wait | None:
        while attempt.names and (attempt.has_begun or await self._threads.on_database(attempt.begin)):
            if attempt.can_wait:
                await self._precedence.stand_aside()
            if wait := await self._threads.on_ironic(attempt.ironic_id, look, attempt):
                return wait
        return None

    async def _wait(self, wait: _Wait, alarm: asyncio.Event) -> None:
        with ExitStack() as stack, suppress(TimeoutError):
            if wait.ironic and wait.node:
                stack.enter_context(self._watch.watching(wait.ironic, wait.node, alarm, for_its_end=wait.for_its_end))
            async with asyncio.timeout(wait.seconds):
                await alarm.wait()

    @activity.defn(name=BEGIN_WIND_DOWN)
    async def begin_wind_down(self, operation_id: str, ending: Ending) -> list[StepCall]:
        context.operation_id.set(operation_id)
        arguments = (operation_id, ending.state, ending.code, ending.detail)
        with suppress(Operation.DoesNotExist):
            return [step_call(name) for name in await self._threads.on_database(progress.begin_wind_down, *arguments)]
        return []

    @activity.defn(name=END_OPERATION)
    async def end_operation(self, operation_id: str) -> Ending:
        context.operation_id.set(operation_id)
        with suppress(Operation.DoesNotExist):
            operation = await self._threads.on_database(progress.end_operation, operation_id)
            return Ending(operation.state, operation.error_code, operation.error_detail)
        return UNKNOWN


def _expected(code: str, detail: str, *, retry_in: float | None = None) -> ApplicationError:
    """Temporal logs no traceback for a benign error. The step's row has the cause."""
    return ApplicationError(
        detail,
        type=code,
        non_retryable=retry_in is None,
        next_retry_delay=timedelta(seconds=retry_in) if retry_in else None,
        category=ApplicationErrorCategory.BENIGN,
    )


async def _keep_beating(attempt: Attempt) -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat(*attempt.names[:1])


def look(attempt: Attempt) -> _Wait | None:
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


def _look(run: StepRun) -> _Wait | None:
    if run.operation.state != OperationState.RUNNING:
        progress.require_current(run.operation, run.operation.host, run.step)
        if _overdue(run):
            raise OperationFailed(f"Nobody confirmed it in time. {run.operation.note}", code="unconfirmed")
        return _Wait(PERSON_SECONDS)
    try:
        return _call_step(run)
    except NeedsPerson as need:
        progress.wait_for_person(run.id, run.name, str(need))
    except OperationFailed as failure:
        if not STEPS[run.name].must_succeed and not Operation.objects.filter(pk=run.id, committed=True).exists():
            raise
        progress.wait_for_person(run.id, run.name, f"{failure.detail} {INSTRUCTIONS}", failure.detail)
    return _Wait(PERSON_SECONDS)


def _call_step(run: StepRun) -> _Wait | None:
    try:
        detail = STEP_FUNCTIONS[run.name](run)
    except Pending as pending:
        wait = (
            _Wait(QUIET_SECONDS, run.ironic, pending.node, pending.for_its_end)
            if pending.node
            else _Wait(pending.seconds)
        )
        return _waiting(run, wait, pending.detail)
    except Busy as error:
        return _waiting(run, _Wait(BUSY_SECONDS), str(error))
    except Refused as error:
        raise OperationFailed(
            f"'{run.step.title}' was refused. {error} Mend the cause, then retry.", code="ironic_refused"
        ) from None
    except Unavailable as error:
        # Once the machine is at work, only the deadline ends the wait: the work goes on without us.
        if STEPS[run.name].outlasts_outage or (run.step.intents and ACTIONS[run.operation.kind].changes_power):
            progress.describe_step(run.id, run.name, error=str(error))
            return _waiting(run, _Wait(UNAVAILABLE_SECONDS), f"Waiting for {run.ironic} to answer.")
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


def _waiting(run: StepRun, wait: _Wait, detail: str | None) -> _Wait:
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
    return _expected(code, cause, retry_in=RETRY_SECONDS[: run.step.attempts][-1])
