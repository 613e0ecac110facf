"""Ironyard as a program sees it: the REST API, and the websocket to hear that work has ended."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from websockets.sync.client import connect

from tests.bench.plain_http import Http

WORK = ("operation", "batch", "rollout")
ENDS = ("succeeded", "failed", "cancelled", "waiting")
TIMEOUT = timedelta(minutes=20)


class Api(Http):
    def __init__(self, installation):
        super().__init__(f"{installation.url}/api/v1/", {"Authorization": f"Bearer {installation.token}"})
        self.events_url = f"{installation.url.replace('http', 'ws', 1)}/ws/v1/events/"
        self._ends, self._news = {}, threading.Condition()

    def __enter__(self):
        self._socket = connect(
            self.events_url, additional_headers=self.headers, proxy=None, max_size=None, ping_interval=None
        ).__enter__()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        return self

    def __exit__(self, *_):
        self._socket.close()

    @contextmanager
    def not_listening(self):
        """With no client at all, the server does not read the log."""
        self.__exit__()
        yield
        self.__enter__()

    def _listen(self):
        for frame in self._socket:
            for event in json.loads(frame)["events"]:
                if event["object"] in WORK and (verb := event["type"].partition(".")[2]) in ENDS:
                    with self._news:
                        self._ends[event["id"]] = verb, event["data"]
                        self._news.notify_all()

    def all(self, path, **query):
        page = self.get(path, limit=1000, **query)
        rows = page["results"]
        while page["next"]:
            page = self.get(page["next"].removeprefix(self.base))
            rows += page["results"]
        return rows

    def ask(self, kind, params=None, **subject):
        return self.call("POST", "operations/", {"kind": kind, "params": params or {}, **subject})

    def ask_batch(self, kind, hosts, params=None, **options):
        return self.call("POST", "batches/", {"kind": kind, "hosts": hosts, "params": params or {}, **options})

    def has_ended(self, work):
        """Or waits for a person."""
        assert self._listener.is_alive(), "The websocket has closed."
        assert datetime.now(UTC) - datetime.fromisoformat(work["created_at"]) < TIMEOUT, f"Still open: {work}"
        return work["id"] in self._ends

    def finish(self, work, ends="succeeded"):
        """An operation or a batch. After "waiting", it can be waited for again."""
        with self._news:
            while not self.has_ended(work):
                self._news.wait(1)
            verb, ended = self._ends.pop(work["id"]) if ends == "waiting" else self._ends[work["id"]]
        assert verb == ends, ended
        return ended
