"""Limits the writes of a cluster's loop, so that they neither delay a reconcile nor hammer a server that refuses."""

import threading
import time

from workflows.kubernetes.client import Json, Kube, KubernetesError

REFUSED_SECONDS = 60


class Writer:
    def __init__(self, kube: Kube, stopping: threading.Event) -> None:
        self._kube, self._stopping = kube, stopping
        self._until = 0.0
        # By path: when to try again, and the refusal.
        self._refused: dict[str, tuple[float, str]] = {}

    def begin(self, until: float) -> None:
        self._until = until
        self._refused = {path: each for path, each in self._refused.items() if each[0] > time.monotonic()}

    def patch(self, path: str, patch: Json) -> bool:
        """Send a patch that names the version it was decided on. Return False if it is left for the next reconcile."""
        if path in self._refused:
            raise KubernetesError(self._refused[path][1])
        if self._stopping.is_set() or time.monotonic() > self._until:
            return False
        try:
            self._kube.patch(path, patch)
        except KubernetesError as error:
            if error.status in (404, 409):
                return False
            if error.status:
                self._refused[path] = (time.monotonic() + REFUSED_SECONDS, str(error))
            raise
        return True
