"""A worker's /healthz and /readyz. They are served by its event loop, so a worker that hangs stops answering."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress

from django.conf import settings

REQUEST_SECONDS = 5


@asynccontextmanager
async def serving_probes(is_ready: Callable[[], bool]) -> AsyncIterator[None]:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), REQUEST_SECONDS)
            statuses = {b"/healthz": "200 OK", b"/readyz": "200 OK" if is_ready() else "503 Service Unavailable"}
            status = statuses.get(request.partition(b" ")[2].partition(b" ")[0], "404 Not Found")
            writer.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())

    if not settings.WORKER_PROBE_PORT:
        yield
        return
    try:
        server = await asyncio.start_server(answer, settings.WORKER_PROBE_ADDRESS, settings.WORKER_PROBE_PORT)
    except OSError as error:
        raise SystemExit(f"Error: {error.strerror}. Check IRONYARD_WORKER_PROBE_PORT and IRONYARD_LISTEN.") from None
    with closing(server):
        yield
