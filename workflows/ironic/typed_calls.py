"""This module makes openstacksdk's typed calls follow the same rules as Ironyard's raw ones."""

import io
import json
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

import requests
from keystoneauth1.session import Session
from openstack.baremetal.v1 import Proxy


class TypedCalls(Proxy):
    """This is the SDK's bare metal proxy, with every request handed to `send(method, path, body)`.

    The SDK's methods take no timeout and cannot tell whether a failed call acted. `send` adds both.
    """

    def __init__(self, session: Session, version: str, send: Callable[[str, str, Any], Any]) -> None:
        # With a default microversion, the SDK neither asks Ironic for its versions nor caps ours.
        super().__init__(session, service_type="baremetal", default_microversion=version)
        self._send = send

    def request(self, url: str, method: str, *args: Any, **options: Any) -> requests.Response:
        query = urlencode(options.get("params") or {}, doseq=True)
        answer = self._send(method, f"/v1/{url.lstrip('/')}" + (f"?{query}" if query else ""), options.get("json"))
        # The SDK parses a response itself, so it gets one that holds the checked and cleaned JSON.
        response = requests.Response()
        response.status_code = 204 if answer is None else 200
        response.raw = io.BytesIO(b"" if answer is None else json.dumps(answer).encode())
        return response
