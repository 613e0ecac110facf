"""This module calls one Ironic through its openstacksdk connection, and says how a call failed.

Every call has a timeout. None is sent twice, except once more with a new token after HTTP 401.
"""

import json
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import requests
from keystoneauth1 import access, exceptions
from keystoneauth1.identity import v3
from openstack.baremetal.v1 import Proxy

from inventory.base.connections import release_connection
from inventory.base.encryption import is_secret_key, redact
from inventory.models import Ironic
from workflows.ironic.connection import KEYSTONE_TIMEOUT, connect, connection_settings
from workflows.ironic.errors import (
    IronicError,
    KeystoneUnavailable,
    NoLink,
    Refused,
    Unavailable,
    certificate_refused,
    error_of_reply,
    error_through,
    not_ironic,
    refuses_certificate,
)
from workflows.links.link import link_to

MAX_ERROR_LENGTH = 1500


class Transport:
    def __init__(self, ironic: Ironic) -> None:
        self.name, self.url, self.settings = ironic.name, ironic.url, connection_settings(ironic)
        self._secrets = [ironic.password, ironic.application_credential_secret]
        self._link = link_to(ironic.site)
        self._connection = connect(ironic, self._link)
        self.session = self._connection.session
        # `connection.baremetal` would first ask Ironic for its URL, and then use that one in place of ours.
        self._baremetal = self._connection.config.get_session_client("baremetal", constructor=Proxy)

    def call(
        self, method: str, path: str, body: Any = None, *, version: str | None, timeout: float, once: bool = False
    ) -> Any:
        """Return the reply's JSON, or None if it is empty.

        `once` uses a new socket: a kept one can break for no reason, and leave it unknown whether Ironic acted.
        """
        release_connection()
        send = partial(self._send, method, path, body, version, timeout, once)
        reply = send()
        # Ironic checks a token before it acts. If keystoneauth renewed it, a failure of Keystone would seem Ironic's.
        if reply.status_code == 401 and self.session.invalidate():
            reply = send()
        if reply.status_code >= 300:
            failure = error_of_reply(self.name, reply)
            failure.args = (redact(str(failure), [*self._secrets, *_secrets_in(body)])[:MAX_ERROR_LENGTH],)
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

    def _send(
        self, method: str, path: str, body: Any, version: str | None, timeout: float, once: bool
    ) -> requests.Response:
        try:
            self._sign_in()
            return self._baremetal.request(
                path,
                method,
                json=body,
                microversion=version,
                timeout=timeout,
                new_socket=once,
                allow_reauth=False,
                log=False,
            )
        except (exceptions.ClientException, requests.RequestException) as error:
            raise self._error_of(error, timeout, is_first_call=version is None) from None

    def _error_of(self, error: Exception, timeout: float, *, is_first_call: bool) -> IronicError:
        if refuses_certificate(error):
            return certificate_refused(self.name)
        broken = self._failure(self.name, error, timeout)
        if is_first_call and ("broke before" in str(broken) or str(broken).startswith("TLS with")):
            hint = "If it asks for a client certificate, check ours."
            if self.url.startswith("http://"):
                hint = "If it serves TLS, its URL must begin with https://."
            broken.args = (f"{broken} {hint}",)
        return broken

    def _failure(self, name: str, error: Exception, timeout: float) -> Unavailable:
        failure = error_through(self._link, name, error, timeout)
        if isinstance(failure, NoLink):
            # The kept tunnels are dead too, and each would cost a later call its timeout.
            self.session.session.close()
        return failure

    def is_alive(self, timeout: float) -> bool:
        """Return whether Ironic serves its version document or refuses us. Neither needs credentials or Keystone."""
        release_connection()
        try:
            # The SDK's proxy would sign in first.
            reply = self.session.get(
                f"{self.url}/v1/", authenticated=False, timeout=timeout, raise_exc=False, log=False
            )
        except (exceptions.ClientException, requests.RequestException) as error:
            return refuses_certificate(error)
        return reply.status_code in (200, 401, 403) or refuses_certificate(reply)

    def granted(self) -> access.AccessInfo | None:
        """Return the roles and the scope of our Keystone token, if we have signed in to one."""
        return self.session.auth.auth_ref if isinstance(self.session.auth, v3.Auth) else None

    def _sign_in(self) -> None:
        try:
            self.session.get_auth_headers()
        except (exceptions.ClientException, ValueError, KeyError) as error:
            raise self._keystone_error(error) from None

    def _keystone_error(self, error: Exception) -> IronicError:
        keystone = f"The Keystone of {self.name}"
        if refuses_certificate(error):
            return certificate_refused(keystone)
        if isinstance(error, exceptions.Unauthorized):
            return Refused(f"{keystone} refused our credentials or their scope.", 401)
        if isinstance(error, exceptions.NotFound) and "application credential" in str(error).lower():
            return Refused(f"{keystone} has no such application credential. Create another, and set it.", 401)
        if isinstance(error, exceptions.ConnectionError):
            failure = self._failure(f"the Keystone of {self.name}", error, KEYSTONE_TIMEOUT)
            # Ironic has been sent nothing yet.
            failure.may_have_acted = False
            return failure if isinstance(failure, NoLink) else KeystoneUnavailable(str(failure))
        return KeystoneUnavailable(f"{keystone} gave no token. Check its Keystone URL.")


def _secrets_in(body: Any, secret: bool = False) -> Iterator[str]:
    """Yield the secrets in a request's body, since Ironic quotes the request in some of its errors."""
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
    """Return the Ironic's transport. All threads share it, so that connections and Keystone tokens are reused."""
    # This may load the site, and nobody may wait for a database connection while holding the lock.
    settings = connection_settings(ironic)
    with _transports_lock:
        kept = _transports.get(ironic.pk)
        if kept is None or kept.settings != settings:
            kept = _transports[ironic.pk] = Transport(ironic)
        return kept
