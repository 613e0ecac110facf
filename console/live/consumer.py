"""Each websocket sends, in order, every event after its cursor that its user may see."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic
from typing import Any
from urllib.parse import parse_qs

from channels.db import DatabaseSyncToAsync
from channels.generic.websocket import AsyncWebsocketConsumer

from console.api.authentication import CHALLENGE
from console.live.frames import HEARTBEAT, RESET, read_batch
from console.live.hub import Hub, shared_hub
from console.live.identity import Visitor, has_token, is_from_another_site, visitor_of
from console.problems import DATABASE_ERRORS, Problem, problem_of
from inventory.base.errors import InvalidInput
from inventory.events import kept_range

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 10
# For what leaves no event, such as a password that was changed from the command line.
RECHECK_SECONDS = 30
SIGNED_OUT, FAULT, TRY_AGAIN_LATER = 1008, 1011, 1013

_NOT_SIGNED_IN = Problem(
    401,
    "not_authenticated",
    "Send a valid token as `Authorization: Bearer TOKEN`, or sign in.",
    headers={"WWW-Authenticate": CHALLENGE},
)
_ANOTHER_SITE = Problem(403, "wrong_origin", "A session works only from Ironyard's own pages. Use a token.")

# However many clients replay at once, they take no more of the pool's connections than this.
_readers = ThreadPoolExecutor(4, "event-client")


async def _from_database(read: Callable[..., Any], *args: Any) -> Any:
    """Run `read` on a thread, and return its database connection to the pool afterwards."""
    return await DatabaseSyncToAsync(read, thread_sensitive=False, executor=_readers)(*args)


class _SignedOut(Exception):
    pass


class RefusingConsumer(AsyncWebsocketConsumer):
    """This consumer refuses a handshake at an address that has no websocket."""

    async def connect(self) -> None:
        await self.refuse(Problem(404, "not_found", "The websocket is at /ws/v1/events/."))

    async def refuse(self, problem: Problem) -> None:
        if "websocket.http.response" not in self.scope.get("extensions", {}):
            await self.close()
            return
        response = problem.as_json()
        headers = [(name.encode(), value.encode()) for name, value in response.items()]
        await self.base_send({"type": "websocket.http.response.start", "status": problem.status, "headers": headers})
        await self.base_send({"type": "websocket.http.response.body", "body": response.content})


class EventsConsumer(RefusingConsumer):
    visitor: Visitor
    cursor: int
    sender: asyncio.Task[None] | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            if self.sender:
                self.sender.cancel()

    async def connect(self) -> None:
        self.headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        if not has_token(self.headers) and is_from_another_site(self.headers):
            await self.refuse(_ANOTHER_SITE)
            return
        try:
            # The log is read first, so that a revocation either shows now or has an event after the cursor.
            first, last = await _from_database(kept_range)
            await self._identify()
            since = self._since()
        except Exception as error:
            if not (problem := _NOT_SIGNED_IN if isinstance(error, _SignedOut) else problem_of(error)):
                raise
            await self.refuse(problem)
            return
        # The cursor is fixed before the client hears of its connection, so it misses nothing that it does next.
        start = last if since is None else since or first - 1
        usable = first - 1 <= start <= last
        self.cursor = start if usable else last
        await self.accept()
        if not usable:
            await self.send(RESET)
        self.sender = asyncio.create_task(self._send_until_closed())

    def _since(self) -> int | None:
        text = parse_qs(self.scope["query_string"].decode("latin-1")).get("since", [""])[-1]
        if text and not (text.isdecimal() and len(text) < 100):
            raise InvalidInput({"since": ["Give the seq of the last event that you have, or 0 for all."]})
        return int(text) if text else None

    async def _identify(self) -> None:
        if not (visitor := await _from_database(visitor_of, self.headers)):
            raise _SignedOut
        self.visitor, self.identified_at = visitor, monotonic()

    async def _identify_again(self) -> None:
        """Check the client's rights again.

        If it has lost a role, sign it out, since it holds data that it may not see.
        """
        before = self.visitor
        await self._identify()
        if self.visitor.has_lost_a_role(before):
            raise _SignedOut

    async def _send_until_closed(self) -> None:
        try:
            with shared_hub() as hub:
                await self._follow(hub)
        except _SignedOut:
            code = SIGNED_OUT
        except DATABASE_ERRORS:
            code = TRY_AGAIN_LATER
        except OSError:
            return  # the client has gone
        except Exception:
            logger.exception("A websocket failed")
            code = FAULT
        with suppress(OSError):
            await self.close(code)

    async def _follow(self, hub: Hub) -> None:
        generation, heartbeat_at = hub.generation, monotonic() + HEARTBEAT_SECONDS
        while True:
            frame: str | None = None
            if generation != hub.generation:
                generation, self.cursor, frame = hub.generation, hub.last, RESET
            elif self.cursor < hub.last:
                frame = await self._next_frame(hub)
            else:
                await hub.wait_for_news(min(max(heartbeat_at - monotonic(), 1), self.visitor.seconds_left))
            # A heartbeat says that the client is up to date, which a hub that cannot read does not know.
            if not frame and hub.healthy and monotonic() >= heartbeat_at:
                frame = HEARTBEAT
            if self.visitor.seconds_left <= 0 or (frame and monotonic() - self.identified_at > RECHECK_SECONDS):
                await self._identify_again()
            if frame:
                # This waits for as long as the client does not read.
                await self.send(frame)
                heartbeat_at = monotonic() + HEARTBEAT_SECONDS

    async def _next_frame(self, hub: Hub) -> str | None:
        batch = hub.batch_after(self.cursor) or await _from_database(read_batch, self.cursor)
        if not batch or batch.first > self.cursor + 1:
            self.cursor = hub.last
            return RESET
        if batch.changes_access:
            await self._identify_again()
        frame, self.cursor = batch.frame_for(self.visitor.actor, self.cursor), batch.last
        return frame
