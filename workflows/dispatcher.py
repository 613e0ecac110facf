"""Admits queued operations, and sees each admitted one through a workflow to its end.

It keeps nothing that matters in memory, and any number of dispatchers can run at once: admission is serialised in the
database, and a workflow's id is its operation's. Each may start any workflow, but only one waits for its end.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256

import psycopg
from django.db import InterfaceError, OperationalError
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from inventory.base import context
from inventory.base.connections import direct_connection_params
from inventory.base.locks import Channel
from inventory.models import OPEN_STATES, Batch, Operation, OperationState
from inventory.policy.restore_pause import PAUSED, is_paused
from inventory.services.batches.batch_queries import batch_of
from inventory.services.discovery.apply_rules import advance_intakes
from inventory.services.operations import progress
from inventory.services.operations.operation_queries import read_operation
from inventory.services.rollouts.wave_batches import news_for_rollout
from inventory.services.scheduling.admission import admit_queued
from inventory.services.scheduling.batch_feed import feed_recoveries, feed_routine_batches
from inventory.services.scheduling.survey import Watched, awaited_moves, survey, watched_operations
from inventory.services.workers import live_workers
from workflows.activities.planning import calls_for
from workflows.activities.priority import Priority
from workflows.contracts import Outcome, Plan
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Timings
from workflows.runtime.waiting import is_set_within
from workflows.temporal import temporal_client
from workflows.temporal.connection import TemporalUnusable
from workflows.temporal.rollout_workflows import RolloutWorkflows
from workflows.temporal.signals import SignalForwarder

logger = logging.getLogger(__name__)

TEMPORAL_TRUSTED_SECONDS = 0.5
# A worker also checks on the others' workflows this often, since a live worker may be cut off from Temporal.
RECHECK_SECONDS = 300
TEMPORAL_DOWN = "Waiting for Temporal, which does not answer."
TERMINATED = Outcome("failed", "terminated", "Its workflow was terminated in Temporal. Retry if it is still wanted.")


@dataclass
class _Notices:
    """The admission loop sets these events for the task that follows one operation."""

    cancelling: asyncio.Event = field(default_factory=asyncio.Event)
    # This worker is the one that waits for the workflow's end.
    ours: asyncio.Event = field(default_factory=asyncio.Event)


class Dispatcher:
    def __init__(
        self,
        threads: Threads,
        timings: Timings,
        priority: Priority,
        on_cancel: Callable[[str], None],
        on_rollout_news: Callable[[], None],
    ) -> None:
        self.worker_id = uuid.uuid4()
        # Set once Temporal has been reached. Until then, requests only wait or expire.
        self.client: Client | None = None
        self.unconnected: TemporalUnusable | None = None
        # Feeding a batch and admitting go on side by side, so that a single request never waits for the feed.
        # Failovers and recoveries have a loop of their own, so that they never wait for another batch to be fed.
        rounds = (
            self._admit,
            self._wake_those_with_work,
            self._feed_recoveries,
            self._feed,
            self._advance_intakes,
            self._keep_rollouts_running,
        )
        self._rounds = {loop: asyncio.Event() for loop in rounds}
        self._rollouts, self._on_rollout_news = RolloutWorkflows(threads, timings), on_rollout_news
        self._rollout_revisions: list[str] = []
        self._waves: list[object] = []
        self._workers, self._workers_read = {self.worker_id}, float("-inf")
        # Signals follow admission, so that a confirmed operation that gets its slot at once needs only one.
        self._admitted, self._forwarder = asyncio.Event(), SignalForwarder(threads, timings)
        self._temporal_seen = float("-inf")
        self._threads, self._timings, self._priority, self._on_cancel = threads, timings, priority, on_cancel
        self._following: dict[str, asyncio.Task[None]] = {}
        self._notices: dict[str, _Notices] = {}

    async def run(self) -> None:
        """Run until cancelled, or raise the error that ends one of the loops."""
        interval = self._timings.dispatcher_sweep
        loops = [asyncio.create_task(_repeat(work, woken, interval)) for work, woken in self._rounds.items()]
        loops.append(asyncio.create_task(_repeat(self._forward_signals, self._admitted, interval)))
        loops.append(asyncio.create_task(self._listen()))
        try:
            # With `gather`, a loop would be cancelled twice, and would then not wait for its database thread.
            ended, _ = await asyncio.wait(loops, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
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
                        self._rounds[self._admit].set()
                        self._rounds[self._wake_those_with_work].set()
            await asyncio.sleep(self._timings.dispatcher_sweep)

    async def _wake_those_with_work(self) -> None:
        found = await self._threads.on_database(survey)
        rollouts_changed = found.rollout_revisions != self._rollout_revisions
        self._rollout_revisions = found.rollout_revisions
        for loop, has_work in (
            (self._feed_recoveries, found.recovery_batches),
            (self._feed, found.routine_batches),
            (self._advance_intakes, found.intakes),
            (self._keep_rollouts_running, rollouts_changed),
        ):
            if has_work:
                self._rounds[loop].set()
        if rollouts_changed:
            self._on_rollout_news()

    async def _feed_recoveries(self) -> None:
        await self._threads.on_database(feed_recoveries)

    async def _feed(self) -> None:
        # All operations share the worker's CPU, so each host that a batch starts would slow an urgent request.
        # A pass that has waited in vain is not cut short, so that no stream of requests can starve the batches.
        nothing_urgent = self._priority.nothing_urgent
        overdue = not await is_set_within(nothing_urgent, self._timings.urgent_request)
        batches = await self._threads.on_database(feed_routine_batches, lambda: overdue or nothing_urgent.is_set())
        # A rollout follows the items of its batches, which this worker's feed or another's has brought up to date.
        before, self._waves = self._waves, [news_for_rollout(batch) for batch in batches if batch.wave_id]
        if self._waves != before:
            self._on_rollout_news()

    async def _advance_intakes(self) -> None:
        await self._threads.on_database(advance_intakes)

    async def _admit(self) -> None:
        operations = await self._threads.on_database(watched_operations, self._timings.urgent_request)
        self._priority.note_operations(operations)
        if any(each.state == OperationState.QUEUED for each in operations):
            operations = await self._threads.on_database(_admit_queued, await self._temporal_obstacle())
        await self._note_awaited_moves(operations)
        if any(each.suspended_in for each in operations):
            self._admitted.set()
        still_open = {str(each.id): each for each in operations if each.state in OPEN_STATES}
        self._drop_ended(set(still_open))
        under_way = {pk: each.ending for pk, each in still_open.items() if each.state != OperationState.QUEUED}
        if self.client is None or not under_way:
            return
        workers = await self._live_workers()
        for operation_id, ending in under_way.items():
            if operation_id not in self._following:
                self._notices[operation_id] = _Notices()
                self._following[operation_id] = asyncio.create_task(self._follow(self.client, operation_id))
            notices = self._notices[operation_id]
            if ending == OperationState.CANCELLED:
                notices.cancelling.set()
            if not notices.ours.is_set() and _worker_for(operation_id, workers) == self.worker_id:
                notices.ours.set()

    async def _note_awaited_moves(self, operations: list[Watched]) -> None:
        awaited = []
        if any(each.deferred for each in operations):
            awaited = await self._threads.on_database(awaited_moves, self._timings.requested_move_priority)
        self._priority.note_awaited_moves(awaited)

    async def _live_workers(self) -> set[uuid.UUID]:
        if time.monotonic() - self._workers_read > self._timings.dispatcher_sweep:
            self._workers = {self.worker_id, *await self._threads.on_database(_live_worker_ids)}
            self._workers_read = time.monotonic()
        return self._workers

    async def _forward_signals(self) -> None:
        if self.client:
            await self._forwarder.forward(self.client)

    async def _keep_rollouts_running(self) -> None:
        if self.client:
            await self._rollouts.keep_running(self.client)

    def _drop_ended(self, still_open: set[str]) -> None:
        for operation_id, task in list(self._following.items()):
            if task.done():
                del self._following[operation_id], self._notices[operation_id]
            elif operation_id not in still_open and not self._notices[operation_id].ours.is_set():
                task.cancel()

    async def _temporal_obstacle(self) -> str | None:
        problem = self.unconnected
        if self.client:
            try:
                if time.monotonic() - self._temporal_seen > TEMPORAL_TRUSTED_SECONDS:
                    await temporal_client.check(self.client)
                    self._temporal_seen = time.monotonic()
                return None
            except TemporalUnusable as error:
                problem = error
        return str(problem) if problem and not problem.passing else TEMPORAL_DOWN

    async def _follow(self, client: Client, operation_id: str) -> None:
        """Run the operation's workflow to its end.

        If that was terminated and left it open, run another to roll it back.
        """
        context.operation_id.set(operation_id)
        try:
            if not await self._see_through(client, operation_id, None):
                return
            if await self._threads.on_database(_is_open, operation_id):
                await self._see_through(client, operation_id, TERMINATED)
                await self._threads.on_database(
                    progress.end_operation, operation_id, TERMINATED.code, TERMINATED.detail
                )
        except Exception as error:
            _log_failure(f"Cannot follow operation {operation_id} now, and will try again", error)
            await asyncio.sleep(self._timings.dispatcher_sweep)

    async def _see_through(self, client: Client, operation_id: str, ending: Outcome | None) -> bool:
        """Start the workflow if nobody has, and return whether it was seen to end."""
        loaded = await self._threads.on_database(_open_operation, operation_id)
        if loaded is None:
            return False
        operation, batch = loaded
        plan = Plan(operation_id, calls_for([step.name for step in operation.timeline if not step.undo]), ending)
        try:
            await temporal_client.start_workflow(client, operation, batch, plan)
        except WorkflowAlreadyStartedError:
            # A workflow that still runs is used, so this one has ended.
            return True
        passing_on = asyncio.create_task(self._pass_on_cancellation(client, operation_id))
        try:
            if ending is None and not await is_set_within(self._notices[operation_id].ours, RECHECK_SECONDS):
                return False
            workflow_id = temporal_client.workflow_id(operation_id, rollback=ending is not None)
            with suppress(WorkflowFailureError):
                await client.get_workflow_handle(workflow_id).result()
            return True
        finally:
            passing_on.cancel()

    async def _pass_on_cancellation(self, client: Client, operation_id: str) -> None:
        await self._notices[operation_id].cancelling.wait()
        self._on_cancel(operation_id)
        # If this is lost, the step still finds the cancellation in the database at its next poll.
        with suppress(RPCError):
            await client.get_workflow_handle(operation_id).cancel(rpc_timeout=temporal_client.RPC_TIMEOUT)


async def _repeat(work: Callable[[], Awaitable[None]], woken: asyncio.Event, interval: float) -> None:
    while True:
        woken.clear()
        try:
            await work()
        except Exception as error:
            _log_failure("The dispatcher could not sweep, and will try again", error)
        await is_set_within(woken, interval)


def _log_failure(message: str, error: Exception) -> None:
    """Log an outage in one line, and a bug with its traceback."""
    if isinstance(error, OperationalError | InterfaceError | RPCError):
        logger.warning("%s: %r", message, error)
    else:
        logger.error("%s.", message, exc_info=error)


def _worker_for(operation_id: str, workers: set[uuid.UUID]) -> uuid.UUID:
    """Choose by rendezvous hashing, so that only its own share moves when a worker comes or goes."""
    return max(workers, key=lambda worker: sha256(worker.bytes + operation_id.encode()).digest())


def _admit_queued(temporal_obstacle: str | None) -> list[Watched]:
    admit_queued(PAUSED if is_paused() else temporal_obstacle)
    return watched_operations()


def _is_open(operation_id: str) -> bool:
    return Operation.objects.filter(pk=operation_id, state__in=OPEN_STATES).exists()


def _live_worker_ids() -> list[uuid.UUID]:
    return list(live_workers().values_list("pk", flat=True))


def _open_operation(operation_id: str) -> tuple[Operation, Batch | None] | None:
    operation = read_operation(operation_id)
    return (operation, batch_of(operation)) if operation.is_open else None
