"""The worker process: the dispatcher, the observer, the controllers, and Temporal's workflows and activities."""

import asyncio
import gc
import logging
import signal
import time
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from workflows import temporal
from workflows.activities.runner import StepRunner
from workflows.definitions.operation import OperationWorkflow
from workflows.dispatcher import Dispatcher
from workflows.heartbeat import keep_beating
from workflows.metal3.controller import controllers
from workflows.observer.schedule import Observer
from workflows.precedence import Precedence
from workflows.probes import serving_probes
from workflows.retention import apply_retention
from workflows.temporal_connection import TemporalUnusable
from workflows.threads import Threads
from workflows.webhooks.courier import Courier
from workflows.workload.loop import workload_loops

logger = logging.getLogger(__name__)

# A waiting step holds no thread, and admission bounds their number. This only keeps Temporal from being the limit.
MAX_STEPS = 10_000
# Each is a write in Temporal. A cancellation that was asked of Temporal itself reaches a step in the answer to one.
HEARTBEAT_INTERVAL = timedelta(seconds=5)
STOP_SECONDS = 5
# With the usual 700, one listing of an Ironic starts dozens of collections.
YOUNG_OBJECTS = 20_000
# Under `up` a short wait for Temporal is normal, and not worth a line.
QUIET_SECONDS = 5
REMINDER_SECONDS = 60
REFUSED_SECONDS = 3
WORKFLOWS = [OperationWorkflow]
# The sandbox imports a workflow's modules anew for each run. This one holds only names and frozen dataclasses.
SANDBOX = SandboxRestrictions.default.with_passthrough_modules("workflows.contracts")


def run_worker() -> None:
    """Returns on SIGTERM or SIGINT. Steps that were cut short resume in the next worker."""

    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await work(stop)

    # What start-up has loaded stays, so the collector need not look at it again.
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    asyncio.run(until_signalled())


async def work(stop: asyncio.Event) -> None:
    threads, watchers = Threads(), (Observer(), controllers(), workload_loops(), Courier())
    precedence = Precedence()
    runner = StepRunner(threads, precedence)
    dispatcher = Dispatcher(threads, precedence, on_cancel=runner.wake)
    for watcher in watchers:
        watcher.start()
    dispatching, beating = asyncio.create_task(dispatcher.run()), asyncio.create_task(keep_beating())
    pruning = asyncio.create_task(apply_retention(threads))
    try:
        async with serving_probes(lambda: dispatcher.client is not None):
            if client := await _connect(stop, dispatcher):
                dispatcher.client = client
                dispatcher.wake()
                await _serve(client, runner, stop)
    finally:
        dispatching.cancel()
        beating.cancel()
        pruning.cancel()
        stopping = [asyncio.to_thread(watcher.stop, STOP_SECONDS) for watcher in watchers]
        await asyncio.gather(dispatching, beating, pruning, *stopping, return_exceptions=True)
        threads.close()


async def _connect(stop: asyncio.Event, dispatcher: Dispatcher) -> Client | None:
    """Never gives up, since the observer works meanwhile and the cause can be mended from outside."""
    began, said, said_at = time.monotonic(), "", 0.0
    while not stop.is_set():
        try:
            return await temporal.connect()
        except TemporalUnusable as problem:
            dispatcher.unconnected = problem
            now = time.monotonic()
            is_news = str(problem) != said or now - said_at > REMINDER_SECONDS
            if is_news and (not problem.passing or now - began > QUIET_SECONDS):
                logger.warning("Operations wait. %s", problem)
                said, said_at = str(problem), now
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 0.5 if problem.passing else REFUSED_SECONDS)
    return None


async def _serve(client: Client, runner: StepRunner, stop: asyncio.Event) -> None:
    worker = Worker(
        client,
        task_queue=settings.TEMPORAL_TASK_QUEUE,
        workflows=WORKFLOWS,
        workflow_runner=SandboxedWorkflowRunner(SANDBOX),
        activities=runner.activities(),
        max_concurrent_activities=MAX_STEPS,
        max_heartbeat_throttle_interval=HEARTBEAT_INTERVAL,
        default_heartbeat_throttle_interval=HEARTBEAT_INTERVAL,
    )
    running, stopping = asyncio.create_task(worker.run()), asyncio.create_task(stop.wait())
    await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
    stopping.cancel()
    if running.done():
        return running.result()
    # Temporal may be down, or an Ironic hung, and nothing is lost by leaving early.
    await asyncio.wait([asyncio.create_task(worker.shutdown())], timeout=STOP_SECONDS)
