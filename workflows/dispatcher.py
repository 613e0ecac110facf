"""Admits queued operations, and sees each admitted one through a workflow to its end.

It keeps nothing that matters in memory, and any number of dispatchers can run at once: admission is serialised in the
database, and a workflow's id is its operation's.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

import psycopg
from django.conf import settings
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from inventory import context
from inventory.actions import ACTIONS, Lane
from inventory.connections import direct_connection_params
from inventory.locks import Channel
from inventory.models import OPEN_STATES, Operation, OperationState
from inventory.pause import PAUSED, is_paused
from inventory.prepared import Prepared
from inventory.services import progress
from inventory.services.admission import admit_queued
from inventory.services.batch_feed import feed_batches
from inventory.services.intake import advance_intakes
from inventory.services.operation_rows import read_operation
from workflows import temporal
from workflows.contracts import Ending, Plan
from workflows.planning import calls_for
from workflows.precedence import Precedence, can_wait
from workflows.temporal_connection import TemporalUnusable
from workflows.threads import Threads

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 2
TEMPORAL_TRUSTED_SECONDS = 0.5
RPC_TIMEOUT = timedelta(seconds=5)
TEMPORAL_DOWN = "Waiting for Temporal, which does not answer."
TERMINATED = Ending("failed", "terminated", "Its workflow was terminated in Temporal. Retry if it is still wanted.")

_open = Prepared(lambda: Operation.objects.filter(state__in=OPEN_STATES).values_list("pk", "state", "ending"))
_quick_and_single = Prepared(
    lambda: Operation.objects.filter(
        state__in=(OperationState.QUEUED, OperationState.RUNNING),
        kind__in=[kind for kind, action in ACTIONS.items() if action.lane == Lane.QUICK],
        note="",
        item=None,
    ).values_list("created_at")
)
_is_open = Prepared(lambda pk: Operation.objects.filter(pk=pk, state__in=OPEN_STATES).values_list("pk"))


class Dispatcher:
    def __init__(self, threads: Threads, precedence: Precedence, on_cancel: Callable[[str], None]) -> None:
        # Set once Temporal has been reached. Until then, requests only wait or expire.
        self.client: Client | None = None
        self.unconnected: TemporalUnusable | None = None
        # Feeding a batch and admitting go on side by side, so that a single request never waits for the feed.
        self._rounds = {self._feed: asyncio.Event(), self._admit: asyncio.Event()}
        self._temporal_seen = float("-inf")
        self._threads, self._precedence, self._on_cancel = threads, precedence, on_cancel
        self._following: dict[str, asyncio.Task[None]] = {}
        self._cancelling: dict[str, asyncio.Event] = {}

    async def run(self) -> None:
        loops = [asyncio.create_task(_repeat(work, woken)) for work, woken in self._rounds.items()]
        try:
            await self._listen()
        finally:
            tasks = [*loops, *self._following.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def wake(self) -> None:
        for woken in self._rounds.values():
            woken.set()

    async def _listen(self) -> None:
        while True:
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(
                    **direct_connection_params(), autocommit=True
                ) as database:
                    await database.execute(f"LISTEN {Channel.OPERATIONS}")
                    self.wake()
                    async for _ in database.notifies():
                        self.wake()
            await asyncio.sleep(SWEEP_SECONDS)

    async def _feed(self) -> None:
        if self._precedence.seconds_left:
            await self._threads.on_database(feed_batches, "rehome")
            await self._precedence.stand_aside()
        await self._threads.on_database(_ask_for_what_is_due)

    async def _admit(self) -> None:
        operations, going_first = await self._threads.on_database(lambda: (_open(), _quick_and_single()))
        self._precedence.give_to(asked_at for (asked_at,) in going_first)
        if any(state == OperationState.QUEUED for _, state, _ in operations):
            await self._threads.on_database(admit_queued, await self._obstacle())
            operations = await self._threads.on_database(_open)
        for ended in [key for key, task in self._following.items() if task.done()]:
            del self._following[ended], self._cancelling[ended]
        if self.client is None:
            return
        under_way = {str(pk): ending for pk, state, ending in operations if state != OperationState.QUEUED}
        for operation_id, ending in under_way.items():
            if operation_id not in self._following:
                self._cancelling[operation_id] = asyncio.Event()
                self._following[operation_id] = asyncio.create_task(self._follow(self.client, operation_id))
            if ending == OperationState.CANCELLED:
                self._cancelling[operation_id].set()

    async def _obstacle(self) -> str | None:
        if await self._threads.on_database(is_paused):
            return PAUSED
        problem = self.unconnected
        if self.client:
            try:
                if time.monotonic() - self._temporal_seen > TEMPORAL_TRUSTED_SECONDS:
                    await temporal.check(self.client)
                    self._temporal_seen = time.monotonic()
                return None
            except TemporalUnusable as error:
                problem = error
        return str(problem) if problem and not problem.passing else TEMPORAL_DOWN

    async def _follow(self, client: Client, operation_id: str) -> None:
        """A workflow that ends and leaves its operation open was terminated, so another winds the operation down."""
        context.operation_id.set(operation_id)
        try:
            await self._see_through(client, operation_id, operation_id, None)
            if await self._threads.on_database(_is_open, operation_id):
                await self._see_through(client, operation_id, f"{operation_id}-wind-down", TERMINATED)
                await self._threads.on_database(
                    progress.end_operation, operation_id, TERMINATED.code, TERMINATED.detail
                )
        except Exception as error:
            logger.warning("Cannot follow operation %s now, and will try again: %r", operation_id, error)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _see_through(self, client: Client, operation_id: str, workflow_id: str, ending: Ending | None) -> None:
        loaded = await self._threads.on_database(_open_operation, operation_id)
        if loaded is None:
            return
        operation, steps = loaded
        if self._precedence.seconds_left and await self._threads.on_database(can_wait, operation):
            await self._precedence.stand_aside()
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                operation.kind,
                Plan(operation_id, calls_for(steps), ending),
                id=workflow_id,
                task_queue=settings.TEMPORAL_TASK_QUEUE,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                search_attributes=temporal.search_attributes(operation),
                static_summary=temporal.summary(operation),
                rpc_timeout=RPC_TIMEOUT,
                request_eager_start=True,
            )
        passing_on = asyncio.create_task(self._pass_on_cancellation(client, operation_id))
        try:
            with suppress(WorkflowFailureError):
                await client.get_workflow_handle(workflow_id).result()
        finally:
            passing_on.cancel()

    async def _pass_on_cancellation(self, client: Client, operation_id: str) -> None:
        await self._cancelling[operation_id].wait()
        self._on_cancel(operation_id)
        # If this is lost, the step still finds the cancellation in the database at its next look.
        with suppress(RPCError):
            await client.get_workflow_handle(operation_id).cancel(rpc_timeout=RPC_TIMEOUT)


async def _repeat(work: Callable[[], Awaitable[None]], woken: asyncio.Event) -> None:
    while True:
        woken.clear()
        try:
            await work()
        except Exception as error:
            logger.warning("The dispatcher could not sweep, and will try again: %r", error)
        with suppress(TimeoutError):
            await asyncio.wait_for(woken.wait(), SWEEP_SECONDS)


def _ask_for_what_is_due() -> None:
    advance_intakes()
    feed_batches()


def _open_operation(operation_id: str) -> tuple[Operation, list[str]] | None:
    operation = read_operation(operation_id)
    return (operation, [step.name for step in operation.timeline if not step.undo]) if operation.is_open else None
