"""Runs blocking code from the event loop. Each Ironic has threads of its own, so a hung one starves no other."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

from inventory.base.connections import borrowed_connection
from inventory.base.context import operation_id

THREADS_PER_IRONIC = 8
THREADS_PER_SERVER = 4
DATABASE_THREADS = 5

T = TypeVar("T")


class Threads:
    def __init__(self) -> None:
        self._database = ThreadPoolExecutor(DATABASE_THREADS, "database")
        self._ironics: dict[int | None, ThreadPoolExecutor] = {}
        self._recoveries: dict[int | None, ThreadPoolExecutor] = {}
        self._servers: dict[str, ThreadPoolExecutor] = {}

    async def on_database(self, work: Callable[..., T], *arguments: Any) -> T:
        return await _run(self._database, work, arguments)

    async def on_ironic(self, ironic_id: int | None, work: Callable[..., T], *arguments: Any) -> T:
        if ironic_id not in self._ironics:
            self._ironics[ironic_id] = ThreadPoolExecutor(THREADS_PER_IRONIC, f"ironic-{ironic_id}")
        return await _run(self._ironics[ironic_id], work, arguments)

    async def on_recovery(self, ironic_id: int | None, work: Callable[..., T], *arguments: Any) -> T:
        """Call an Ironic for a failover or a recovery, whose moves neither wait for other work nor hold it up."""
        if ironic_id not in self._recoveries:
            self._recoveries[ironic_id] = ThreadPoolExecutor(THREADS_PER_IRONIC, f"recovery-{ironic_id}")
        return await _run(self._recoveries[ironic_id], work, arguments)

    async def on_server(self, name: str, work: Callable[..., T], *arguments: Any) -> T:
        """Call another server that may hang, such as a cluster's API server, on threads that only it uses."""
        if name not in self._servers:
            self._servers[name] = ThreadPoolExecutor(THREADS_PER_SERVER, name)
        return await _run(self._servers[name], work, arguments)

    def close(self) -> None:
        for pool in (self._database, *self._ironics.values(), *self._recoveries.values(), *self._servers.values()):
            pool.shutdown(wait=False, cancel_futures=True)


async def _run(pool: ThreadPoolExecutor, work: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    # A pool's thread inherits no context, and must keep none for its next job.
    context = Context()
    context.run(operation_id.set, operation_id.get())
    job = pool.submit(context.run, borrowed_connection()(work), *arguments)
    result = asyncio.wrap_future(job)
    try:
        return await asyncio.shield(result)
    except asyncio.CancelledError:
        # A thread cannot be interrupted, and whatever undoes its work must not overtake it.
        if not job.cancel():
            with suppress(Exception):
                await result
        raise
