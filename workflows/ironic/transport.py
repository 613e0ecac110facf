"""Authenticated HTTP to one Ironic. Nothing here repeats a call, follows a redirect or waits without a limit."""

import json
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

import requests
from keystoneauth1 import exceptions, http_basic, noauth, plugin, session
from keystoneauth1.identity import v3
from requests.utils import get_environ_proxies, select_proxy

from inventory.connections import release_connection
from inventory.encryption import is_secret_key, redact
from inventory.models import Auth, Ironic
from workflows.ironic.errors import Refused, Unavailable, error_of_reply, error_of_transport, not_ironic

KEYSTONE_TIMEOUT = 10
MAX_ERROR_LENGTH = 1500
_CONNECTION_FIELDS = (
    "name",
    "url",
    "auth",
    "username",
    "password_sealed",
    "keystone_url",
    "keystone_project",
    "keystone_domain",
    "ca_certificate",
)


def connection_settings(ironic: Ironic) -> tuple[str, ...]:
    return tuple(getattr(ironic, field) for field in _CONNECTION_FIELDS)


def _auth_plugin(ironic: Ironic) -> plugin.BaseAuthPlugin:
    if ironic.auth == Auth.HTTP_BASIC:
        return http_basic.HTTPBasicAuth(username=ironic.username, password=ironic.password)
    if ironic.auth == Auth.KEYSTONE:
        scope: dict[str, Any] = {"system_scope": "all"}
        if ironic.keystone_project:
            scope = {"project_name": ironic.keystone_project, "project_domain_name": ironic.keystone_domain}
        return v3.Password(
            ironic.keystone_url.rstrip("/").removesuffix("/v3") + "/v3",
            username=ironic.username,
            password=ironic.password,
            user_domain_name=ironic.keystone_domain,
            **scope,
        )
    return noauth.NoAuth()


def _proxies_for(urls: Iterable[str]) -> dict[str, str]:
    chosen = {urlsplit(url): select_proxy(url, get_environ_proxies(url)) for url in urls}
    return {f"{url.scheme}://{url.hostname}": proxy for url, proxy in chosen.items() if proxy}


class Transport:
    def __init__(self, ironic: Ironic) -> None:
        self.name, self.url, self.settings = ironic.name, ironic.url, connection_settings(ironic)
        self._password = ironic.password
        self._verify: str | bool = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or True
        self._proxies = _proxies_for(filter(None, (ironic.url, ironic.keystone_url)))
        if ironic.ca_certificate:
            # requests takes a CA only as a file, which lives as long as this object.
            self._ca_file = tempfile.NamedTemporaryFile("w", prefix="ironyard-ca-", suffix=".pem")  # noqa: SIM115
            self._ca_file.write(ironic.ca_certificate)
            self._ca_file.flush()
            self._verify = self._ca_file.name
        self._auth = _auth_plugin(ironic)
        self._shared = self._session()

    def _session(self) -> session.Session:
        http = session.Session(self._auth, verify=self._verify, timeout=KEYSTONE_TIMEOUT, user_agent="ironyard")
        # Otherwise requests goes through the whole environment for each call, at a third of its cost.
        http.session.trust_env, http.session.proxies = False, self._proxies
        return http

    def call(
        self, method: str, path: str, body: Any = None, *, version: str | None, timeout: float, once: bool = False
    ) -> Any:
        """The reply's JSON, or None if it is empty.

        `once` uses a new connection: a kept one can break for no reason, and leave it unknown whether Ironic acted.
        """
        release_connection()
        http = self._session() if once else self._shared
        try:
            self._sign_in(http)
            reply = http.request(
                self.url + path,
                method,
                json=body,
                headers={"Accept": "application/json"}
                | ({"X-OpenStack-Ironic-API-Version": version} if version else {}),
                timeout=timeout,
                redirect=False,
                raise_exc=False,
                log=False,
            )
        except (exceptions.ClientException, requests.RequestException) as error:
            raise error_of_transport(self.name, error, timeout) from None
        finally:
            if once:
                http.session.close()
        if reply.status_code >= 300:
            failure = error_of_reply(self.name, reply)
            failure.args = (redact(str(failure), [self._password, *_secrets_in(body)])[:MAX_ERROR_LENGTH],)
            raise failure
        try:
            # PostgreSQL stores no NUL, and firmware puts them in serial numbers.
            return (
                json.loads(reply.content.replace(b"\\\\", b"\\u005c").replace(b"\\u0000", b""))
                if reply.content
                else None
            )
        except (ValueError, RecursionError):
            raise Unavailable(not_ironic(self.name, reply), may_have_acted=True) from None

    def _sign_in(self, http: session.Session) -> None:
        try:
            http.get_auth_headers()
        except exceptions.Unauthorized:
            raise Refused(f"The Keystone of {self.name} refused our credentials or their scope.", 401) from None
        except exceptions.ConnectionError as error:
            cause = error_of_transport(f"the Keystone of {self.name}", error, KEYSTONE_TIMEOUT)
            raise Unavailable(str(cause), may_have_acted=False) from None
        except (exceptions.ClientException, ValueError, KeyError):
            message = f"The Keystone of {self.name} gave no token. Check keystone_url."
            raise Unavailable(message, may_have_acted=False) from None


def _secrets_in(body: Any, secret: bool = False) -> Iterator[str]:
    """Ironic quotes the request in some of its errors."""
    if isinstance(body, str) and secret:
        yield body
    elif isinstance(body, list):
        for item in body:
            yield from _secrets_in(item, secret)
    elif isinstance(body, dict):
        for key, value in body.items():
            named = str(body.get("path", "")) if key == "value" else key
            yield from _secrets_in(value, secret or is_secret_key(named) or "configdrive" in named)


_transports: dict[int, Transport] = {}
_transports_lock = threading.Lock()


def transport_for(ironic: Ironic) -> Transport:
    """Shared by all threads, so that connections and Keystone tokens are reused."""
    with _transports_lock:
        kept = _transports.get(ironic.pk)
        if kept is None or kept.settings != connection_settings(ironic):
            kept = _transports[ironic.pk] = Transport(ironic)
        return kept
