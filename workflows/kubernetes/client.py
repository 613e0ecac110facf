"""One API server, through the `kubernetes` client's transport, with plain JSON in and out."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import urllib3

from inventory.base.connections import release_connection
from inventory.formats.kubeconfig import read_kubeconfig

Json = dict[str, Any]

TIMEOUT = 15
PAGE_SIZE = 500
WATCH_SECONDS = 60
_JSON = "application/json"


class KubernetesError(Exception):
    """A call to the API server failed. `status` is None if the server did not answer."""

    def __init__(self, message: str, status: int | None = None, causes: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        # The server's further messages, by their reason.
        self.causes = causes or {}


class Kube:
    """A client of one API server. With no kubeconfig, it uses the service account of the pod that it runs in."""

    def __init__(self, kubeconfig: str | None) -> None:
        # It takes half a second to load, which a worker with no Kubernetes cluster is spared.
        from kubernetes import client, config

        settings = client.Configuration()
        # The TLS library reads keys from files alone. This directory is ours only, and goes with `close`.
        self._directory = tempfile.mkdtemp(prefix="ironyard-kube-")
        try:
            if kubeconfig:
                safe = read_kubeconfig(kubeconfig).as_dict()
                config.load_kube_config_from_dict(safe, None, settings, False, self._directory)
            else:
                config.load_incluster_config(settings)
        except (config.ConfigException, ValueError) as error:
            shutil.rmtree(self._directory, ignore_errors=True)
            cause = (
                "The worker does not run in a pod with a service account"
                if not kubeconfig
                else "Its kubeconfig is unusable"
            )
            raise KubernetesError(f"{cause} ({type(error).__name__}).") from None
        # A redirect would take the credentials elsewhere, and a write must not be sent twice.
        settings.retries = urllib3.Retry(total=False, redirect=False)
        self._api = client.ApiClient(settings)
        self._api.user_agent = "ironyard"
        self._watches: set[Any] = set()
        self._closed = False

    def close(self) -> None:
        """Ends its watches, and refuses any later call."""
        self._closed = True
        for response in list(self._watches):
            with suppress(ValueError, OSError, RuntimeError):
                response.shutdown()
        self._api.rest_client.close()
        shutil.rmtree(self._directory, ignore_errors=True)

    def _send(self, method: str, path: str, body: Any, headers: dict[str, str], timeout: float) -> Any:
        from kubernetes.client import ApiException

        if self._closed:
            raise KubernetesError("The connection was closed.")
        release_connection()
        request = self._api.param_serialize(method, path, header_params=headers, auth_settings=["BearerToken"])
        try:
            return self._api.call_api(*request[:3], body, _request_timeout=(min(timeout, TIMEOUT), timeout)).response
        except (urllib3.exceptions.HTTPError, ApiException, OSError) as error:
            raise _unreachable(error) from None

    def call(self, method: str, path: str, body: Any = None, *, headers: dict[str, str] | None = None) -> Json:
        response = self._send(method, path, body, {"Accept": _JSON, "Content-Type": _JSON} | (headers or {}), TIMEOUT)
        try:
            return _answer(response.status, response.data)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise _unreachable(error) from None

    def get(self, path: str) -> Json | None:
        try:
            return self.call("GET", path)
        except KubernetesError as error:
            if error.status != 404:
                raise
            return None

    def patch(self, path: str, patch: Json) -> Json:
        """Send a merge patch. With `metadata.resourceVersion` in it, a stale one is refused with 409."""
        return self.call("PATCH", path, patch, headers={"Content-Type": "application/merge-patch+json"})

    def list(self, path: str, *, metadata_only: bool = False, **query: str) -> tuple[list[Json], str]:
        """Return the items of every page, never a part of them, and the version to watch from."""
        items: list[Json] = []
        headers, paging = {"Accept": _accept("PartialObjectMetadataList", metadata_only)}, {"limit": str(PAGE_SIZE)}
        while True:
            page = self.call("GET", f"{path}?{urlencode(query | paging)}", headers=headers)
            if "items" not in page:
                raise KubernetesError("Its answer is not that of a Kubernetes API server.")
            items += page["items"] or []
            if not page["metadata"].get("continue"):
                return items, page["metadata"]["resourceVersion"]
            paging["continue"] = page["metadata"]["continue"]

    def watch(self, path: str, version: str, *, metadata_only: bool = False, **query: str) -> Iterator[Json]:
        """Yield each event until the server ends the watch. An expired version raises with the status 410."""
        query |= {"watch": "1", "resourceVersion": version, "timeoutSeconds": str(WATCH_SECONDS)}
        headers = {"Accept": _accept("PartialObjectMetadata", metadata_only)}
        address = f"{path}?{urlencode(query)}&allowWatchBookmarks=true"
        response = self._send("GET", address, None, headers, WATCH_SECONDS + TIMEOUT)
        self._watches.add(response)
        try:
            if response.status != 200:
                _answer(response.status, response.data)
            for line in () if self._closed else _lines(response):
                event = _answer(200, line)
                if event.get("type") == "ERROR":
                    raise KubernetesError(event["object"].get("message", ""), event["object"].get("code"))
                yield event
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise _unreachable(error) from None
        finally:
            self._watches.discard(response)
            response.close()


def _lines(response: Any) -> Iterator[bytes]:
    rest = b""
    for chunk in response.stream(None):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(None, lines)


def _accept(kind: str, metadata_only: bool) -> str:
    return f"{_JSON};as={kind};g=meta.k8s.io;v=v1,{_JSON}" if metadata_only else _JSON


def _answer(status: int, data: bytes) -> Json:
    try:
        answer = json.loads(data)
    except ValueError:
        answer = None
    if not 200 <= status < 300:
        message = answer.get("message") if isinstance(answer, dict) else None
        words = f": {str(message)[:500].rstrip('.')}" if message else ""
        raise KubernetesError(f"The API server answered HTTP {status}{words}.", status, _causes(answer))
    if not isinstance(answer, dict):
        raise KubernetesError("Its answer is not that of a Kubernetes API server.")
    return answer


def _causes(answer: Any) -> dict[str, str]:
    try:
        return {each["reason"]: str(each["message"])[:500] for each in answer["details"]["causes"]}
    except (KeyError, TypeError):
        return {}


def _unreachable(error: Exception) -> KubernetesError:
    words = str(error).lower()
    if "certificate" in words or "ssl" in words:
        return KubernetesError(
            "The TLS handshake with the API server failed. Check the kubeconfig's CA and certificate."
        )
    cause = "did not answer in time" if "timed out" in words else "cannot be reached"
    return KubernetesError(f"The API server {cause}. Check its address, and that it runs.")
