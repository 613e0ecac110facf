"""Runs steps as Temporal activities. Each poll runs on its Ironic's threads, and a wait between polls holds none."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any
from weakref import WeakValueDictionary

from django.db import InterfaceError, OperationalError
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from inventory.base import context
from inventory.base.errors import IronyardError, OperationOver
from inventory.models import Operation, OperationState, Step
from inventory.policy.steps import STEPS
from inventory.services.operations import progress
from inventory.services.operations.finish import describe_bug
from workflows.activities.planning import calls_for
from workflows.activities.polling import Wait, error_after_bug, poll_step
from workflows.activities.priority import Priority
from workflows.activities.results import outcome_of, result_of
from workflows.contracts import BEGIN_ROLLBACK, END_OPERATION, RUN_STEPS, ActivityResult, Outcome, StepCall, Suspension
from workflows.ironic.node_watch import NodeWatch
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Timings
from workflows.runtime.waiting import is_set_within
from workflows.steps.attempt import Attempt
from workflows.steps.registry import STEP_FUNCTIONS
from workflows.temporal.errors import expected_error
from workflows.temporal.temporal_client import RPC_TIMEOUT

logger = logging.getLogger(__name__)

UNKNOWN = Outcome("failed", "restored", "The database was restored from a backup that is older than this operation.")


class StepRunner:
    def __init__(self, threads: Threads, timings: Timings, priority: Priority) -> None:
        self._threads, self._timings = threads, timings
        self._watch, self._priority = NodeWatch(threads, timings), priority
        # An attempt that Temporal has given up on may still be in a call; the next one waits for it.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._alarms: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    def wake(self, operation_id: str) -> None:
        """Have the operation's step poll now, if that step waits in this worker."""
        if alarm := self._alarms.get(operation_id):
            alarm.set()

    def activities(self) -> list[Callable[..., Any]]:
        groups = {step.group.name for step in STEPS.values() if step.group}
        return [*map(self._activity, [*STEP_FUNCTIONS, *groups, RUN_STEPS]), self.begin_rollback, self.end_operation]

    def _activity(self, name: str) -> Callable[..., Any]:
        @activity.defn(name=name)
        async def run(operation_id: str, names: list[str] | None = None) -> ActivityResult:
            return await self.run_steps(operation_id, names or [name])

        return run

    async def run_steps(self, operation_id: str, names: list[str]) -> ActivityResult:
        context.operation_id.set(operation_id)
        attempt = Attempt(operation_id, names, self._timings)
        beating = asyncio.create_task(_keep_beating(attempt))
        try:
            return await self._run(attempt)
        except (ApplicationError, OperationalError, InterfaceError):
            raise
        except Exception as bug:
            logger.exception("Running the steps of operation %s broke", operation_id)
            name = attempt.name if attempt.names else names[-1]
            raise await self._threads.on_database(error_after_bug, operation_id, name, bug, self._timings) from None
        finally:
            beating.cancel()

    async def _run(self, attempt: Attempt) -> ActivityResult:
        """Run the attempt's steps. An error that is not marked final makes Temporal start another attempt."""
        operation_id, names = attempt.operation_id, attempt.names
        lock = self._locks.setdefault(operation_id, asyncio.Lock())
        try:
            while True:
                alarm = self._alarms[operation_id] = asyncio.Event()
                async with lock:
                    wait = await self._go_until_a_wait(attempt)
                if not isinstance(wait, Wait):
                    return await self._threads.on_database(result_of, operation_id, names, wait)
                await self._wait(wait, alarm)
        except IronyardError as error:
            if not isinstance(error, OperationOver):
                logger.info("Operation %s failed: %s", operation_id, error.detail)
                await self._threads.on_database(
                    progress.fail_step, operation_id, attempt.name, error.code, error.detail
                )
            raise expected_error(error.code, error.detail) from None
        except (Operation.DoesNotExist, Step.DoesNotExist):
            raise expected_error(UNKNOWN.code, UNKNOWN.detail) from None
        except (OperationalError, InterfaceError):
            raise expected_error(
                "database_unavailable", "The database is unavailable.", retry_in=self._timings.database_retry
            ) from None

    async def _go_until_a_wait(self, attempt: Attempt) -> Wait | Suspension | None:
        while attempt.names and (attempt.has_begun or await self._threads.on_database(attempt.begin)):
            if wait := await self._priority.poll(attempt, poll_step):
                return wait
        return None

    async def _wait(self, wait: Wait, alarm: asyncio.Event) -> None:
        with ExitStack() as stack:
            if wait.ironic and wait.node:
                stack.enter_context(self._watch.watching(wait.ironic, wait.node, alarm, for_its_end=wait.for_its_end))
            await is_set_within(alarm, wait.seconds)

    @activity.defn(name=BEGIN_ROLLBACK)
    async def begin_rollback(self, operation_id: str, ending: Outcome) -> list[StepCall]:
        context.operation_id.set(operation_id)
        arguments = (operation_id, ending.state, ending.code, ending.detail)
        try:
            return calls_for(await self._threads.on_database(progress.begin_rollback, *arguments))
        except Operation.DoesNotExist:
            return []
        except (OperationalError, InterfaceError):
            raise
        except Exception as bug:
            if activity.info().attempt < self._timings.max_attempts:
                raise
            logger.exception("The undo steps of operation %s could not be planned", operation_id)
            await self._threads.on_database(progress.skip_rollback, *arguments, describe_bug(bug))
            return []

    @activity.defn(name=END_OPERATION)
    async def end_operation(self, operation_id: str) -> Outcome:
        context.operation_id.set(operation_id)
        try:
            outcome = await self._threads.on_database(lambda: outcome_of(progress.end_operation(operation_id)))
        except Operation.DoesNotExist:
            return UNKNOWN
        if outcome.state == OperationState.CANCELLED:
            await cancel_own_workflow()
        return outcome


async def cancel_own_workflow() -> None:
    """Request the cancellation of this activity's workflow.

    A workflow ends as Canceled only on request, and a step can notice a cancellation before the dispatcher does.
    """
    if workflow_id := activity.info().workflow_id:
        with suppress(RPCError):
            await activity.client().get_workflow_handle(workflow_id).cancel(rpc_timeout=RPC_TIMEOUT)


async def _keep_beating(attempt: Attempt) -> None:
    while True:
        await asyncio.sleep(attempt.timings.activity_heartbeat)
        activity.heartbeat(*attempt.names[:1])
