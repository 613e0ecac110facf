"""A session holds the options that all client commands share, and makes their requests."""

import os
import time
import uuid
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

import click

from deploy.cli.api_client import Api, Refused, Unanswered
from deploy.cli.client.exit_codes import Exit, end
from deploy.errors import SetupError

PAGE = 1000
# The seconds before each repeat of a request that has an idempotency key.
PAUSES = (1.0, 3.0)


def address(path: str, name: str) -> str:
    """Put an object's name into a path. Only a host's name may have a slash, as in SITE/NAME."""
    parts = name.split("/")
    if len(parts) > (2 if path.startswith("hosts/") else 1) or any(part in ("", ".", "..") for part in parts):
        raise click.UsageError(f"{name!r} is not a name or an id.")
    return path.replace("{}", quote(name, errors="replace"))


def is_transient(error: Exception) -> bool:
    return isinstance(error, Unanswered) or (isinstance(error, Refused) and error.problem.get("status") == 503)


class Session:
    def __init__(self, given: dict[str, Any]) -> None:
        self.api = Api(given["data"], os.environ.get("IRONYARD_URL"))
        self.as_json: bool = given.get("as_json", False)
        self.yes: bool = given.get("yes", False)
        self.dry_run: bool = given.get("dry_run", False)
        self.timeout: float | None = given.get("timeout")
        self.wait: bool = given.get("wait", False) or self.timeout is not None
        self.key: str | None = given.get("idempotency_key")
        self.reason: str = " ".join((given.get("reason") or "").split())

    def get(self, path: str, **options: Any) -> Any:
        return self.api.call("GET", path, **options).json()

    def rows(self, path: str, query: dict[str, Any] | None = None, limit: int | None = None) -> list[Any]:
        """Return the rows of all pages of a list, or its first `limit`."""
        return list(islice(self._rows(path, {"limit": min(limit or PAGE, PAGE), **(query or {})}), limit))

    def _rows(self, path: str, query: dict[str, Any]) -> Iterator[Any]:
        while True:
            page = self.get(path, params=query)
            yield from page["results"]
            if not page["next"]:
                return
            # Behind a proxy the link may name another address, and the token must not go there.
            query = parse_qs(urlsplit(page["next"]).query)

    def plan(self, path: str, body: dict[str, Any]) -> Any:
        return self.api.call("POST", path, json=body | {"dry_run": True}).json()

    def send(self, method: str, path: str, headers: dict[str, str] | None = None, **options: Any) -> Any:
        reason = {"Ironyard-Reason": self.reason.encode(errors="replace")} if self.reason else {}
        answer = self.api.call(method, path, headers={**(headers or {}), **reason}, **options)
        return answer.json() if answer.content else None

    def send_once(self, method: str, path: str, **options: Any) -> Any:
        """Send a request that starts or controls work, and that has no idempotency key."""
        try:
            return self.send(method, path, **options)
        except Unanswered as error:
            end(Exit.UNKNOWN, f"{error} The request may have been accepted, so look before you repeat it.")

    def start(self, path: str, body: dict[str, Any]) -> Any:
        """Send a request with an idempotency key, so that it can be repeated if its answer is lost."""
        key = self.key or str(uuid.uuid4())
        advice = f"The request may have been accepted. To repeat it safely, add --idempotency-key {key}."
        try:
            for attempt, pause in enumerate((*PAUSES, None)):
                try:
                    return self.send("POST", path, {"Idempotency-Key": key}, json=body)
                except SetupError as error:
                    # Only Ironyard's own refusal shows that an earlier attempt started nothing.
                    if not is_transient(error) and (attempt == 0 or isinstance(error, Refused)):
                        raise
                    if pause is None or not is_transient(error):
                        end(Exit.UNKNOWN, f"{error} {advice}")
                    time.sleep(pause)
        except KeyboardInterrupt:
            end(Exit.INTERRUPTED, advice)
