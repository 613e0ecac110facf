"""Follows a collection: lists it, watches it, and lists it again whenever the watch is lost."""

import threading
from collections.abc import Callable

from workflows.kubernetes.client import Json, Kube, KubernetesError

RETRY_SECONDS = 2


class Follower:
    """Calls `changed` with the metadata of whatever may have changed. The listener reads the object itself."""

    def __init__(
        self, kube: Kube, path: str, changed: Callable[[Json], None], retry_seconds: float = RETRY_SECONDS, **query: str
    ) -> None:
        self._retry_seconds = retry_seconds
        self._kube, self._path, self._changed, self._query = kube, path, changed, query
        # How often it has listed, and why it cannot now.
        self.listings = 0
        self.error: KubernetesError | None = None

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self._follow(stopping)
            except KubernetesError as error:
                # An expired watch is the ordinary end of one. After any other, the listing shows what is wrong.
                stopping.wait(0 if error.status == 410 else self._retry_seconds if self.error else RETRY_SECONDS / 10)

    def _follow(self, stopping: threading.Event) -> None:
        try:
            items, version = self._kube.list(self._path, metadata_only=True, **self._query)
        except KubernetesError as error:
            self.error = error
            raise
        self.listings, self.error = self.listings + 1, None
        for item in items:
            self._changed(item["metadata"])
        while not stopping.is_set():
            try:
                for event in self._kube.watch(self._path, version, metadata_only=True, **self._query):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self._changed(event["object"]["metadata"])
            except KubernetesError as error:
                self.error = error if error.status in (401, 403) else None
                raise
            stopping.wait(RETRY_SECONDS / 10)
