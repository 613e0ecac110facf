"""The worker process: the dispatcher, the observer, the controllers, and Temporal's workflows and activities."""

import asyncio
import gc
import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from workflows.activities.priority import Priority
from workflows.activities.rollouts import RolloutRunner
from workflows.activities.runner import StepRunner
from workflows.bmc.abandoned import keep_settling
from workflows.definitions.operation import OperationWorkflow
from workflows.definitions.rollout import RolloutWorkflow
from workflows.definitions.scheduled_drill import ScheduledDrill
from workflows.dispatcher import Dispatcher
from workflows.metal3.controller import controllers
from workflows.netbox.sync_loop import SyncLoop
from workflows.observer.host_logs import LogReader
from workflows.observer.schedule import Observer
from workflows.runtime.expiry import keep_expiring
from workflows.runtime.heartbeat import keep_beating
from workflows.runtime.host_counts import keep_counting
from workflows.runtime.probes import serving_probes
from workflows.runtime.retention import apply_retention
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Clock, Timings
from workflows.standby.copy_loop import CopyLoop
from workflows.temporal import temporal_client
from workflows.temporal.connection import TemporalUnusable
from workflows.temporal.drill_schedules import DrillSchedules
from workflows.webhooks.delivery_loop import DeliveryLoop
from workflows.workload.loop import workload_loops

logger = logging.getLogger(__name__)

# A waiting step holds no thread, and admission bounds their number. This only keeps Temporal from being the limit.
MAX_STEPS = 10_000
STOP_SECONDS = 5
# With the usual 700, one listing of an Ironic starts dozens of collections.
YOUNG_OBJECTS = 20_000
# Under `up` a short wait for Temporal is normal, and not worth a line.
QUIET_SECONDS = 5
REMINDER_SECONDS = 60
WORKFLOWS = [OperationWorkflow, RolloutWorkflow, ScheduledDrill]
# The sandbox imports a workflow's modules anew for each run. This one holds only names and frozen dataclasses.
SANDBOX = SandboxRestrictions.default.with_passthrough_modules("workflows.contracts")


def run_worker() -> None:
    """Run the worker until SIGTERM or SIGINT. Steps that were cut short resume in the next worker."""

    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await work(stop, Timings())

    # What start-up has loaded stays, so the collector need not scan it again.
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    asyncio.run(until_signalled())


async def work(stop: asyncio.Event, timings: Timings) -> None:
    """Run until `stop` is set. If a background task dies, stop and raise its error, so that the worker is restarted."""
    threads = Threads()
    watchers = (
        Observer(timings),
        controllers(timings),
        workload_loops(timings),
        DeliveryLoop(timings),
        LogReader(timings),
        SyncLoop(timings),
        CopyLoop(timings),
    )
    priority = Priority(threads, timings, Clock())
    runner, rollouts = StepRunner(threads, timings, priority), RolloutRunner(threads, timings)
    dispatcher = Dispatcher(threads, timings, priority, on_cancel=runner.wake, on_rollout_news=rollouts.wake)
    for watcher in watchers:
        watcher.start()
    loops = (
        dispatcher.run(),
        keep_beating(dispatcher.worker_id),
        apply_retention(threads),
        keep_expiring(threads),
        keep_counting(threads, timings),
        keep_settling(timings),
    )
    tasks = [asyncio.create_task(loop) for loop in loops]
    for task in tasks:
        task.add_done_callback(lambda _: stop.set())
    try:
        async with serving_probes(lambda: dispatcher.client is not None):
            if client := await _connect(stop, dispatcher, timings):
                dispatcher.client = client
                dispatcher.wake()
                activities = [*runner.activities(), *rollouts.activities()]
                await _serve(client, activities, DrillSchedules(client, threads, timings), stop, timings)
        for task in tasks:
            if task.done():
                task.result()
    finally:
        for task in tasks:
            task.cancel()
        stopping = [asyncio.to_thread(watcher.stop, STOP_SECONDS) for watcher in watchers]
        await asyncio.gather(*tasks, *stopping, return_exceptions=True)
        threads.close()


async def _connect(stop: asyncio.Event, dispatcher: Dispatcher, timings: Timings) -> Client | None:
    """Connect to Temporal, retrying until stopped. The observer works meanwhile, and the cause can be fixed outside."""
    began, said, said_at = time.monotonic(), "", 0.0
    while not stop.is_set():
        try:
            return await temporal_client.connect()
        except TemporalUnusable as problem:
            dispatcher.unconnected = problem
            now = time.monotonic()
            is_news = str(problem) != said or now - said_at > REMINDER_SECONDS
            if is_news and (not problem.passing or now - began > QUIET_SECONDS):
                logger.warning("Operations wait. %s", problem)
                said, said_at = str(problem), now
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 0.5 if problem.passing else timings.temporal_reconnect)
    return None


async def _serve(
    client: Client,
    activities: list[Callable[..., Any]],
    schedules: DrillSchedules,
    stop: asyncio.Event,
    timings: Timings,
) -> None:
    worker = Worker(
        client,
        task_queue=settings.TEMPORAL_TASK_QUEUE,
        workflows=WORKFLOWS,
        workflow_runner=SandboxedWorkflowRunner(SANDBOX),
        activities=[*activities, *schedules.activities()],
        max_concurrent_activities=MAX_STEPS,
        max_heartbeat_throttle_interval=timedelta(seconds=timings.heartbeat_throttle),
        default_heartbeat_throttle_interval=timedelta(seconds=timings.heartbeat_throttle),
    )
    running, stopping = asyncio.create_task(worker.run()), asyncio.create_task(stop.wait())
    scheduling = asyncio.create_task(schedules.run())
    await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
    scheduling.cancel()
    stopping.cancel()
    if running.done():
        return running.result()
    # Temporal may be down, or an Ironic hung, and nothing is lost by leaving early.
    await asyncio.wait([asyncio.create_task(worker.shutdown())], timeout=STOP_SECONDS)
