"""Admits queued operations, and sees each admitted one through a workflow to its end.

It keeps nothing that matters in memory, and any number of dispatchers can run at once: admission is serialised in the
database, and a workflow's id is its operation's.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta

import psycopg
from django.conf import settings
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from inventory import context
from inventory.connections import direct_connection_params
from inventory.locks import Channel
from inventory.models import Operation, OperationState
from inventory.pause import PAUSED, is_paused
from inventory.services import progress
from inventory.services.admission import admit_queued
from inventory.services.batch_feed import feed_batches
from inventory.services.intake import advance_intakes
from workflows import temporal
from workflows.activities.runner import step_call
from workflows.contracts import Ending, Plan
from workflows.temporal_connection import TemporalUnusable
from workflows.threads import Threads

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 2
RPC_TIMEOUT = timedelta(seconds=5)
TEMPORAL_DOWN = "Waiting for Temporal, which does not answer."
TERMINATED = Ending("failed", "terminated", "Its workflow was terminated in Temporal. Retry if it is still wanted.")


class Dispatcher:
    def __init__(self, threads: Threads) -> None:
        # Set once Temporal has been reached. Until then, requests only wait or expire.
        self.client: Client | None = None
        self.unconnected: TemporalUnusable | None = None
        self.wake = asyncio.Event()
        self._threads = threads
        self._following: dict[str, asyncio.Task[None]] = {}
        self._cancelling: dict[str, asyncio.Event] = {}

    async def run(self) -> None:
        listening = asyncio.create_task(self._listen())
        try:
            while True:
                self.wake.clear()
                try:
                    await self._sweep()
                except Exception as error:
                    logger.warning("The dispatcher could not sweep, and will try again: %r", error)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.wake.wait(), SWEEP_SECONDS)
        finally:
            tasks = [listening, *self._following.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _listen(self) -> None:
        while True:
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(
                    **direct_connection_params(), autocommit=True
                ) as database:
                    await database.execute(f"LISTEN {Channel.OPERATIONS}")
                    self.wake.set()
                    async for _ in database.notifies():
                        self.wake.set()
            await asyncio.sleep(SWEEP_SECONDS)

    async def _sweep(self) -> None:
        await self._threads.on_database(advance_intakes)
        await self._threads.on_database(feed_batches)
        if await self._threads.on_database(Operation.objects.filter(state=OperationState.QUEUED).exists):
            await self._threads.on_database(admit_queued, await self._obstacle())
        for ended in [key for key, task in self._following.items() if task.done()]:
            del self._following[ended], self._cancelling[ended]
        if self.client is None:
            return
        for operation_id, ending in await self._threads.on_database(_under_way):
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
                await temporal.check(self.client)
                return None
            except TemporalUnusable as error:
                problem = error
        return str(problem) if problem and not problem.passing else TEMPORAL_DOWN

    async def _follow(self, client: Client, operation_id: str) -> None:
        """A workflow that ends and leaves its operation open was terminated, so another winds the operation down."""
        context.operation_id.set(operation_id)
        try:
            await self._see_through(client, operation_id, operation_id, None)
            await self._see_through(client, operation_id, f"{operation_id}-wind-down", TERMINATED)
            await self._threads.on_database(_end_if_open, operation_id)
        except Exception as error:
            logger.warning("Cannot follow operation %s now, and will try again: %r", operation_id, error)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _see_through(self, client: Client, operation_id: str, workflow_id: str, ending: Ending | None) -> None:
        loaded = await self._threads.on_database(_open_operation, operation_id)
        if loaded is None:
            return
        operation, steps = loaded
        with suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                operation.kind,
                Plan(operation_id, [step_call(name) for name in steps], ending),
                id=workflow_id,
                task_queue=settings.TEMPORAL_TASK_QUEUE,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                search_attributes=temporal.search_attributes(operation),
                static_summary=temporal.summary(operation),
                rpc_timeout=RPC_TIMEOUT,
            )
        passing_on = asyncio.create_task(self._pass_on_cancellation(client, operation_id))
        try:
            with suppress(WorkflowFailureError):
                await client.get_workflow_handle(workflow_id).result()
        finally:
            passing_on.cancel()

    async def _pass_on_cancellation(self, client: Client, operation_id: str) -> None:
        await self._cancelling[operation_id].wait()
        # If this is lost, the step still finds the cancellation in the database at its next look.
        with suppress(RPCError):
            await client.get_workflow_handle(operation_id).cancel(rpc_timeout=RPC_TIMEOUT)


def _under_way() -> list[tuple[str, str]]:
    operations = Operation.objects.filter(state__in=(OperationState.RUNNING, OperationState.WAITING))
    return [(str(pk), ending) for pk, ending in operations.values_list("pk", "ending")]


def _open_operation(operation_id: str) -> tuple[Operation, list[str]] | None:
    operation = Operation.objects.select_related("site", "ironic", "target").get(pk=operation_id)
    if not operation.is_open:
        return None
    return operation, list(operation.steps.filter(undo=False).values_list("name", flat=True))


def _end_if_open(operation_id: str) -> None:
    if Operation.objects.get(pk=operation_id).is_open:
        progress.end_operation(operation_id, TERMINATED.code, TERMINATED.detail)
