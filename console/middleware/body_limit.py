"""This middleware refuses an oversized body early, since Django would store all of it before checking."""

from collections import deque
from typing import Any

from channels.db import database_sync_to_async
from django.conf import settings
from django.urls import reverse

from console.api.authentication import CHALLENGE
from console.live.identity import visitor_of
from console.problems import DATABASE_ERRORS, Problem, problem_of, too_large
from inventory.formats.limits import MAX_BYTES, MIB
from inventory.services.imports.host_import import NEEDS_A_ROLE, may_import

_FILE_TOO_LARGE = Problem(
    413, "too_large", f"The file is larger than {MAX_BYTES // MIB} MiB. Split it. Nothing was changed."
)


class BodyLimit:
    def __init__(self, application: Any) -> None:
        self.application = application

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        limit, refusal = settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0, too_large()
        headers = dict(scope["headers"])
        size, unstated = int(headers.get(b"content-length", 0)), b"transfer-encoding" in headers
        if (size > limit or unstated) and scope["path"] in (reverse("api-imports-list"), reverse("import-new")):
            # A file is held in memory, so the room for one is not given to just anybody.
            if obstacle := await _why_no_upload(headers):
                refusal = obstacle
            else:
                limit, refusal = settings.FILE_UPLOAD_MAX_MEMORY_SIZE, _FILE_TOO_LARGE
        early: deque[dict[str, Any]] = deque()
        if unstated:
            # The REST framework takes a body of unstated length for an empty one, so measure it.
            size = 0
            while size <= limit and (not early or early[-1].get("more_body")):
                early.append(await receive())
                size += len(early[-1].get("body", b""))
            scope = scope | {"headers": [*scope["headers"], (b"content-length", b"%d" % size)]}
        if size > limit:
            await _refuse(scope, send, refusal)
            return

        async def receive_again() -> Any:
            return early.popleft() if early else await receive()

        await self.application(scope, receive_again, send)


@database_sync_to_async
def _why_no_upload(headers: dict[bytes, bytes]) -> Problem | None:
    try:
        visitor = visitor_of({name.decode("latin-1"): value.decode("latin-1") for name, value in headers.items()})
    except DATABASE_ERRORS as error:
        return problem_of(error)
    if not visitor:
        detail = "Send a valid token as `Authorization: Bearer TOKEN`, or sign in."
        return Problem(401, "not_authenticated", detail, headers={"WWW-Authenticate": CHALLENGE})
    return None if may_import(visitor.actor) else Problem(403, "forbidden", NEEDS_A_ROLE)


async def _refuse(scope: dict[str, Any], send: Any, problem: Problem) -> None:
    response = problem.as_json() if scope["path"].startswith("/api/") else problem.as_page()
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})
