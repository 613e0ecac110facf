"""Returns a request's database connection to the pool before the response is sent."""

from collections.abc import Awaitable, Callable
from typing import Any

from asgiref.sync import sync_to_async

from inventory.base.connections import release_connection


class ReleaseConnection:
    """Django keeps the connection until the last byte is sent, so a few slow readers could exhaust the pool."""

    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self.application = application

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        async def release_and_send(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                # This runs on the request's own thread, which is the one that has the connection.
                await sync_to_async(release_connection)()
            await send(message)

        await self.application(scope, receive, release_and_send)
