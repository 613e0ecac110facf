"""This client speaks plain HTTP to the lab's Kubernetes API server."""

import json
from collections.abc import Sequence
from typing import Any

import requests
from urllib3 import HTTPHeaderDict

from deploy.lab.errors import LabError
from deploy.lab.kubernetes_manifest import ADMIN, KubernetesManifest
from deploy.lab.loopback import direct_session

MERGE_PATCH = "application/merge-patch+json"
TIMEOUT_SECONDS = 30


class KubernetesClient:
    """This client acts as the administrator, or as a user that it impersonates.

    It takes paths such as `/api/v1/nodes`.
    """

    def __init__(self, manifest: KubernetesManifest, user: str | None = None, groups: Sequence[str] = ()) -> None:
        self.manifest = manifest
        self.url = manifest.url
        self._session = direct_session()
        self._session.verify = str(manifest.ca_file)
        # Not "ironyard...", which in the audit log means the product.
        self._session.headers.update({"Authorization": f"Bearer {manifest.tokens[ADMIN]}", "User-Agent": "lab"})
        self._impersonation = [("Impersonate-User", user), *(("Impersonate-Group", g) for g in groups)] if user else []

    def as_user(self, name: str, groups: Sequence[str] = ()) -> "KubernetesClient":
        """Return a client that has that user's rights, and no more."""
        return KubernetesClient(self.manifest, name, groups)

    def request(self, method: str, path: str, body: Any = None, content_type: str | None = None) -> requests.Response:
        """Send a request. A body goes as JSON unless it is text already, and a PATCH is a merge patch by default."""
        content_type = content_type or (MERGE_PATCH if method.upper() == "PATCH" else "application/json")
        data = body if body is None or isinstance(body, str | bytes) else json.dumps(body)
        url = f"{self.url}/{path.lstrip('/')}"
        request = self._session.prepare_request(
            requests.Request(method, url, {"Content-Type": content_type}, data=data)
        )
        # Each group needs a header line of its own, which requests' own dictionary cannot hold.
        lines: list[tuple[str, Any]] = [*request.headers.items(), *self._impersonation]
        request.headers = HTTPHeaderDict(lines)  # type: ignore[assignment]
        return self._session.send(request, timeout=TIMEOUT_SECONDS)

    def get(self, path: str) -> Any:
        """Return the object at the path, or None if there is none."""
        reply = self.request("GET", path)
        return None if reply.status_code == 404 else accepted(reply)

    def create(self, path: str, body: Any) -> Any:
        return accepted(self.request("POST", path, body))

    def patch(self, path: str, body: Any) -> Any:
        return accepted(self.request("PATCH", path, body))

    def delete(self, path: str) -> Any:
        return accepted(self.request("DELETE", path))

    def is_ready(self) -> bool:
        try:
            return self.request("GET", "/readyz").ok
        except requests.RequestException:
            return False

    def close(self) -> None:
        self._session.close()


def accepted(reply: requests.Response) -> Any:
    if not reply.ok:
        asked = f"{reply.request.method} {reply.request.path_url}"
        raise LabError(f"Kubernetes answered {reply.status_code} to {asked}: {reply.text[:1000]}")
    return reply.json()
