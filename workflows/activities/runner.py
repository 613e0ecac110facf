"""Runs steps as a Temporal activity: each look on its Ironic's threads, and the waits between them on none."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any
from weakref import WeakValueDictionary

from django.db import InterfaceError, OperationalError
from temporalio import activity

from inventory import context
from inventory.errors import IronyardError, OperationOver
from inventory.models import Operation, Step
from inventory.services import progress
from workflows.activities.attempt import Attempt
from workflows.activities.catalogue import STEP_FUNCTIONS
from workflows.activities.looks import Wait, expected_error, look
from workflows.contracts import BEGIN_WIND_DOWN, END_OPERATION, RUN_STEPS, Ending, StepCall
from workflows.ironic.node_watch import NodeWatch
from workflows.planning import step_call
from workflows.precedence import Precedence
from workflows.threads import Threads

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 2.5
DATABASE_SECONDS = 3
UNKNOWN = Ending("failed", "restored", "The database was restored from a backup that is older than this operation.")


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
            raise expected_error(error.code, error.detail) from None
        except (Operation.DoesNotExist, Step.DoesNotExist):
            raise expected_error(UNKNOWN.code, UNKNOWN.detail) from None
        except (OperationalError, InterfaceError):
            raise expected_error(
                "database_unavailable", "The database is unavailable.", retry_in=DATABASE_SECONDS
            ) from None

    async def _go_until_a_wait(self, attempt: Attempt) -> Wait | None:
        while attempt.names and (attempt.has_begun or await self._threads.on_database(attempt.begin)):
            if attempt.can_wait:
                await self._precedence.stand_aside()
            if wait := await self._threads.on_ironic(attempt.ironic_id, look, attempt):
                return wait
        # The end of an activity is work for Temporal.
        if attempt.can_wait:
            await self._precedence.stand_aside()
        return None

    async def _wait(self, wait: Wait, alarm: asyncio.Event) -> None:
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


async def _keep_beating(attempt: Attempt) -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat(*attempt.names[:1])
