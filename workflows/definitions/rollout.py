"""A rollout's workflow takes one wave after another through its hosts, its gate, its soak time and its approval.

Its history has a few activities for each wave and none for a host, and it continues as new when that grows long.
Only an activity, which reads the rows, lets it pass a wait.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from workflows.contracts import (
    BEGIN_WAVE,
    CHECK_GATE,
    END_ROLLOUT,
    FINISH_WAVE,
    RECORD_REQUEST,
    ROLLOUT,
    ROLLOUT_CHANGED,
    RUN_WAVE,
    SOAK_WAVE,
    NextWave,
    Outcome,
    RolloutPosition,
    StageResult,
)
from workflows.definitions.operation import HEARTBEAT_TIMEOUT, RECORD_TIMEOUT, RETRY

# A wave may take longer. Its next attempt goes on from the rows, and adds nothing to the history.
ATTEMPT_TIMEOUT = timedelta(days=7)
TITLES = {
    RUN_WAVE: "Run the hosts",
    CHECK_GATE: "Check the gate",
    SOAK_WAVE: "Soak",
    FINISH_WAVE: "Finish the wave",
    END_ROLLOUT: "End the rollout",
}

T = TypeVar("T")


@workflow.defn(name=ROLLOUT)
class RolloutWorkflow:
    @workflow.init
    def __init__(self, position: RolloutPosition) -> None:
        self._position, self._signalled, self._waits_for = position, False, ""
        self._in_order = asyncio.Lock()

    @workflow.run
    async def run(self, position: RolloutPosition) -> Outcome:
        going = asyncio.create_task(self._go())
        while not going.done() or not workflow.all_handlers_finished():
            try:
                await workflow.wait_condition(lambda: going.done() and workflow.all_handlers_finished())
            except asyncio.CancelledError:
                # The activities go on, since they find the cancellation in the row and have Nodes to uncordon.
                await self._record("cancel")
        if (outcome := going.result()) is None:
            workflow.continue_as_new(self._position)
        if outcome.state == "succeeded":
            return outcome
        if outcome.state == "cancelled" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        raise ApplicationError(outcome.detail, outcome, type=outcome.code, non_retryable=True)

    # Each signal accepts any input, since a handler that raised would block the workflow.
    @workflow.signal(name=ROLLOUT_CHANGED, description="Reads the rollout's row again. Approves nothing.")
    def rollout_changed(self, *_ignored: RawValue) -> None:
        self._signalled = True

    @workflow.signal(description="Pauses the rollout. Operations that have begun go on.")
    async def pause(self, *_ignored: RawValue) -> None:
        await self._record("pause")

    @workflow.signal(description="Lifts a pause that a person asked for. Passes no gate, and approves nothing.")
    async def resume(self, *_ignored: RawValue) -> None:
        await self._record("resume")

    @workflow.query(description="The wave, its stage and what the workflow waits for.")
    def position(self) -> dict[str, Any]:
        position = self._position
        stage = position.stages[0] if position.stages else BEGIN_WAVE
        return {"wave": position.wave, "title": position.title, "stage": stage, "waits_for": self._waits_for}

    async def _go(self) -> Outcome | None:
        """Return the outcome, or None when it is time to continue as new."""
        while True:
            if not self._position.stages:
                await self._begin_wave()
            elif outcome := await self._run_stage():
                return outcome
            info = workflow.info()
            if info.get_current_history_length() >= self._position.most_events or info.is_continue_as_new_suggested():
                return None

    async def _begin_wave(self) -> None:
        wave = await self._run_briefly(BEGIN_WAVE, NextWave)
        # What fails during the soak time must not pass, so the gate is checked on both sides of it.
        soak = [SOAK_WAVE, CHECK_GATE] if wave.soaks else []
        stages = [RUN_WAVE, CHECK_GATE, *soak, FINISH_WAVE] if wave.number else [END_ROLLOUT]
        self._position = replace(self._position, wave=wave.number, title=wave.title, stages=stages)

    async def _run_stage(self) -> Outcome | None:
        position = self._position
        stage, *later = position.stages
        title = ": ".join(filter(None, (position.title, TITLES[stage])))
        workflow.set_current_details(title)
        # A signal that comes from here on may be about a change that the activity does not see.
        self._signalled = False
        result: StageResult = await workflow.execute_activity(
            stage,
            args=[position.rollout_id, position.wave],
            result_type=StageResult,
            summary=title,
            start_to_close_timeout=ATTEMPT_TIMEOUT,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RETRY,
        )
        if result.wait_seconds is None:
            self._position = replace(position, stages=[] if result.leaves_wave else later)
        elif result.wait_seconds:
            await self._wait(title, result.detail, result.wait_seconds)
        return result.outcome

    async def _wait(self, title: str, reason: str, seconds: float) -> None:
        workflow.set_current_details(f"{title}. {reason}")
        self._waits_for = reason
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._signalled, timeout=seconds, timeout_summary=reason[:150])
        self._waits_for = ""

    async def _record(self, verb: str) -> None:
        """Write a request that was made in Temporal to the rollout's row, as if it had been made in Ironyard."""
        async with self._in_order:
            await self._run_briefly(RECORD_REQUEST, str, verb)
        self._signalled = True

    async def _run_briefly(self, activity: str, result_type: type[T], *arguments: str) -> T:
        return await workflow.execute_activity(
            activity,
            args=[self._position.rollout_id, *arguments],
            result_type=result_type,
            start_to_close_timeout=RECORD_TIMEOUT,
            retry_policy=RETRY,
        )
