"""This middleware gives each request an id. It wraps all else, so early refusals and the access log have the id too."""

import re
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from inventory.base.context import request_id

HEADER = b"x-request-id"
# It goes into logs and events as it is.
_SANE = re.compile(rb"[A-Za-z0-9][A-Za-z0-9._:-]{0,63}")


class RequestIds:
    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self.application = application

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        given = dict(scope["headers"]).get(HEADER, b"")
        chosen = given if _SANE.fullmatch(given) else uuid.uuid4().hex.encode()

        async def send_with_id(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start":
                message = message | {"headers": [*message.get("headers", []), (HEADER, chosen)]}
            await send(message)

        before = request_id.set(chosen.decode())
        try:
            await self.application(scope, receive, send_with_id)
        finally:
            request_id.reset(before)
