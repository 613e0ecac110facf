"""The start of a file on a web server is read here, within limits of size and time, on a thread of its own."""

import io
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import requests

from workflows.links.errors import LinkDown, TunnelError
from workflows.links.link import Link
from workflows.links.sessions import session_through

MAX_REDIRECTS = 10
CHUNK_BYTES = 512


@dataclass(frozen=True)
class Reply:
    status: int
    final_url: str
    redirected: bool
    content: bytes
    # The file goes on beyond `content`.
    truncated: bool
    # The whole file's, if the server says.
    length: int | None
    encoding: str | None

    @property
    def text(self) -> str:
        """Decode the content with requests, as the agent does with a checksum file."""
        response = requests.Response()
        response.raw, response.encoding = io.BytesIO(self.content), self.encoding
        return response.text


@dataclass(frozen=True)
class NoReply:
    # It holds nothing that the server wrote.
    cause: str
    link_was_down: bool = False


class Download:
    def __init__(self, url: str, limit: int, timeout: float, link: Link | None, *, status_only: bool = False) -> None:
        """Start the download. With `status_only`, it follows no redirect and reads no content."""
        self._link, self._status_only = link, status_only
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._outcome: Future[Reply | NoReply] = Future()
        threading.Thread(target=self._run, args=(url, limit), name="download", daemon=True).start()

    @property
    def seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def wait(self, seconds: float) -> bool:
        """Wait for the download, and return False if it is still under way after that long and has time left."""
        # The timeout of requests is for each read, so a server that trickles its answer would never reach it.
        return bool(wait([self._outcome], seconds).done) or time.monotonic() >= self._deadline

    def outcome(self) -> Reply | NoReply:
        return self._outcome.result() if self._outcome.done() else _too_slow(self._timeout)

    def _run(self, url: str, limit: int) -> None:
        outcome: Reply | NoReply
        try:
            outcome = self._get(url, limit)
        except TunnelError as error:
            # It already says which hop failed.
            self._outcome.set_result(NoReply(str(error), link_was_down=isinstance(error, LinkDown)))
            return
        except requests.Timeout:
            outcome = _too_slow(self._timeout)
        except requests.exceptions.SSLError:
            outcome = NoReply("TLS failed")
        except requests.ConnectionError:
            outcome = NoReply("Ironyard cannot reach its server")
        except Exception:  # a malformed host or answer raises all kinds, and their words quote the URL
            outcome = NoReply("its server's answer could not be read")
        if isinstance(outcome, NoReply) and self._link and (down := self._link.outage()):
            outcome = NoReply(str(down), link_was_down=True)
        self._outcome.set_result(outcome)

    def _get(self, url: str, limit: int) -> Reply:
        with session_through(self._link) as session:
            session.max_redirects = MAX_REDIRECTS
            hooks = {"response": self._on_response}
            whole = not self._status_only
            with session.get(url, stream=True, timeout=self._timeout, hooks=hooks, allow_redirects=whole) as response:
                content = bytearray()
                for chunk in response.iter_content(CHUNK_BYTES) if whole and response.status_code == 200 else ():
                    self._require_time()
                    content += chunk
                    if len(content) > limit:
                        break
        length = "" if "Content-Encoding" in response.headers else response.headers.get("Content-Length", "")
        return Reply(
            status=response.status_code,
            final_url=response.url,
            redirected=bool(response.history),
            content=bytes(content[:limit]),
            truncated=len(content) > limit,
            length=int(length) if length.isdecimal() else None,
            encoding=response.encoding,
        )

    def _on_response(self, response: requests.Response, **_: Any) -> None:
        # Otherwise requests reads the whole body of a redirect, however large it is.
        if response.is_redirect:
            response.close()
            self._require_time()

    def _require_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise requests.Timeout


def _too_slow(timeout: float) -> NoReply:
    return NoReply(f"its server did not answer within {timeout:g} s")
