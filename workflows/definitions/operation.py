"""The workflow of every operation: run the planned steps in order, and wind down if one fails or is cancelled.

The plan comes from the action table as input, so changing an action's steps never breaks the replay of a workflow
in flight. The workflow's type is the operation's kind.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, is_cancelled_exception

from workflows.contracts import BEGIN_WIND_DOWN, END_OPERATION, Ending, Plan, StepCall

# A step counts its own attempts and keeps its own deadline, in the database. Temporal must not give up first: after
# a long outage of the workers, the step still has to look at what Ironic did meanwhile.
RETRY = RetryPolicy(initial_interval=timedelta(seconds=2), maximum_interval=timedelta(seconds=15))
HEARTBEAT_TIMEOUT = timedelta(seconds=15)
ATTEMPT_MARGIN = timedelta(minutes=5)
RECORD_TIMEOUT = timedelta(seconds=20)

CANCELLED = Ending("cancelled", "cancelled", "Its workflow was cancelled in Temporal.")

T = TypeVar("T")


@workflow.defn(dynamic=True)
class OperationWorkflow:
    @workflow.run
    async def run(self, arguments: Sequence[RawValue]) -> None:
        plan: Plan = workflow.payload_converter().from_payload(arguments[0].payload, Plan)
        ending = plan.ending or await self._go_forward(plan)
        if ending is None:
            return
        outcome = await _despite_cancellation(self._wind_down(plan, ending))
        if outcome.state == "succeeded" or plan.ending:
            return
        if outcome.state == "cancelled" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        raise ApplicationError(outcome.detail, type=outcome.code, non_retryable=True)

    async def _go_forward(self, plan: Plan) -> Ending | None:
        try:
            for step in plan.steps:
                # A step that finishes in spite of a cancellation swallows it.
                if workflow.cancellation_reason() is not None:
                    return CANCELLED
                await _run_step(plan, step)
        except (ActivityError, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                return CANCELLED
            cause = error.__cause__
            if isinstance(cause, ApplicationError):
                return Ending("failed", cause.type or "failed", cause.message)
            return Ending("failed", "failed", f"A step ended with no result: {cause}")
        return None

    async def _wind_down(self, plan: Plan, ending: Ending) -> Ending:
        for step in await _record(BEGIN_WIND_DOWN, list[StepCall], plan.operation_id, ending):
            # The step's row shows its failure, and the operation must still end.
            with suppress(ActivityError):
                await _run_step(plan, step)
        return await _record(END_OPERATION, Ending, plan.operation_id)


async def _run_step(plan: Plan, step: StepCall) -> None:
    workflow.set_current_details(step.title)
    await workflow.execute_activity(
        step.name,
        args=[plan.operation_id, step.holds] if step.holds else [plan.operation_id],
        summary=step.title,
        start_to_close_timeout=timedelta(seconds=step.deadline_seconds) + ATTEMPT_MARGIN,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=RETRY,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )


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
