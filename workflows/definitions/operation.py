"""Every operation has this workflow. It runs the planned activities in order, and rolls back if one does not finish.

The plan comes from the action table as input, so changing an action's steps never breaks the replay of a workflow
in flight. The workflow's type is the operation's kind.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar, cast

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from workflows.contracts import (
    BEGIN_ROLLBACK,
    END_OPERATION,
    OPERATION_CHANGED,
    ActivityResult,
    Outcome,
    Plan,
    StepCall,
    Suspension,
)

# A step counts its own attempts and keeps its own deadline, in the database. Temporal must not give up first: after
# a long outage of the workers, the step still has to read what Ironic did meanwhile.
RETRY = RetryPolicy(initial_interval=timedelta(seconds=2), maximum_interval=timedelta(seconds=15))
HEARTBEAT_TIMEOUT = timedelta(seconds=15)
ATTEMPT_MARGIN = timedelta(minutes=5)
RECORD_TIMEOUT = timedelta(seconds=20)

CANCELLED = Outcome("cancelled", "cancelled", "Its workflow was cancelled in Temporal.")

T = TypeVar("T")


@workflow.defn(dynamic=True)
class OperationWorkflow:
    def __init__(self) -> None:
        self._signalled = False

    @workflow.run
    async def run(self, arguments: Sequence[RawValue]) -> Outcome | None:
        """Return the outcome, which is None only if an earlier release ran the last activity."""
        plan: Plan = workflow.payload_converter().from_payload(arguments[0].payload, Plan)
        ending = plan.ending or await self._go_forward(plan)
        if ending is None or ending.state == "succeeded":
            return ending
        outcome = await _despite_cancellation(self._roll_back(plan, ending))
        if outcome.state == "succeeded" or plan.ending:
            return outcome
        if outcome.state == "cancelled" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        raise ApplicationError(outcome.detail, outcome, type=outcome.code, non_retryable=True)

    @workflow.signal(name=OPERATION_CHANGED, description="Reads the operation's row again. Confirms nothing.")
    def operation_changed(self, *_ignored: RawValue) -> None:
        """Accept any input, since a handler that raised would block the workflow."""
        self._signalled = True

    async def _go_forward(self, plan: Plan) -> Outcome | None:
        try:
            for call in plan.steps:
                if outcome := await self._run_until_done(plan, call, cancellable=True):
                    return outcome
        except (ActivityError, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                return CANCELLED
            cause = error.__cause__
            if isinstance(cause, ApplicationError):
                return Outcome("failed", cause.type or "failed", cause.message)
            return Outcome("failed", "failed", f"A step ended with no result: {cause}")
        return None

    async def _roll_back(self, plan: Plan, ending: Outcome) -> Outcome:
        for call in await _record(BEGIN_ROLLBACK, list[StepCall], plan.operation_id, ending):
            # The step's row shows its failure, and the operation must still end.
            with suppress(ActivityError):
                await self._run_until_done(plan, call, cancellable=False)
        return await _record(END_OPERATION, Outcome, plan.operation_id)

    async def _run_until_done(self, plan: Plan, call: StepCall, *, cancellable: bool) -> Outcome | None:
        """Run the activity again after each wait. Only the activity, which reads the row, can pass a gate."""
        waiting = None
        while True:
            # An activity that finishes in spite of a cancellation swallows it.
            if cancellable and workflow.cancellation_reason() is not None:
                raise asyncio.CancelledError
            if waiting:
                await self._wait(waiting)
            # A signal that comes from here on may be about a change that the activity does not see.
            self._signalled = False
            result = await _run_activity(plan, call)
            if not (waiting := result.waiting):
                return result.outcome

    async def _wait(self, waiting: Suspension) -> None:
        workflow.set_current_details(waiting.reason)
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: self._signalled, timeout=waiting.timeout_seconds, timeout_summary="Deadline of the wait"
            )


async def _run_activity(plan: Plan, call: StepCall) -> ActivityResult:
    workflow.set_current_details(call.title)
    result = await workflow.execute_activity(
        call.name,
        args=[plan.operation_id, call.holds] if call.holds else [plan.operation_id],
        # The activities of earlier releases returned None.
        result_type=cast(type, ActivityResult | None),
        summary=call.title,
        start_to_close_timeout=timedelta(seconds=call.deadline_seconds) + ATTEMPT_MARGIN,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=RETRY,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
    return result or ActivityResult()


async def _record(activity: str, result_type: type[T], *arguments: Any) -> T:
    return await workflow.execute_activity(
        activity, args=arguments, result_type=result_type, start_to_close_timeout=RECORD_TIMEOUT, retry_policy=RETRY
    )


async def _despite_cancellation(work: Awaitable[T]) -> T:
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(task)
    return task.result()
