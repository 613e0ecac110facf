"""Refuses a body that is too large before Django, which stores all of it first, sees the request."""

from collections import deque
from typing import Any

from django.conf import settings

from console.problems import too_large


class BodyLimit:
    def __init__(self, application: Any) -> None:
        self.application = application

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0
        headers = dict(scope["headers"])
        size = int(headers.get(b"content-length", 0))
        early: deque[dict[str, Any]] = deque()
        if b"transfer-encoding" in headers:
            # The REST framework takes a body of unstated length for an empty one, so measure it.
            size = 0
            while size <= limit and (not early or early[-1].get("more_body")):
                early.append(await receive())
                size += len(early[-1].get("body", b""))
            scope = scope | {"headers": [*scope["headers"], (b"content-length", b"%d" % size)]}
        if size > limit:
            await _refuse(scope, send)
            return

        async def receive_again() -> Any:
            return early.popleft() if early else await receive()

        await self.application(scope, receive_again, send)


async def _refuse(scope: dict[str, Any], send: Any) -> None:
    response = too_large().as_json() if scope["path"].startswith("/api/") else too_large().as_page()
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})
