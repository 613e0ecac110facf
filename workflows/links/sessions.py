"""This module gives `requests` sessions whose every connection is a tunnel through a site's proxy.

The `proxies` option of requests is not used. It sends plain HTTP without a tunnel, lets NO_PROXY apply on a redirect,
and raises the same errors before and after a request is sent.
"""

import ssl
from functools import partial
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ProtocolError
from urllib3.util import resolve_cert_reqs, ssl_wrap_socket

from inventory.models import Site
from workflows.links.errors import TunnelError
from workflows.links.link import Link, link_to, trusted_bundle

DEFAULT_TIMEOUT = 60


def session_for(site: Site) -> requests.Session:
    """Return a new session for the site's servers, which is an ordinary one if the site has no proxy.

    With a proxy, a request that could not be sent raises `TunnelError`.
    """
    return session_through(link_to(site))


def session_through(link: Link | None) -> requests.Session:
    session = requests.Session()
    if link:
        session.trust_env, session.verify = False, trusted_bundle() or True
        for scheme in ("http://", "https://"):
            session.mount(scheme, LinkAdapter(link))
    return session


class LinkAdapter(HTTPAdapter):
    """This adapter connects through a link, and ignores any other proxy. With no link it changes nothing."""

    def __init__(self, link: Link | None, **options: Any) -> None:
        self._link = link
        super().__init__(**options)

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options)
        if self._link:
            pools: dict[str, Any] = {
                "http": partial(_Pool, link=self._link),
                "https": partial(_TlsPool, link=self._link),
            }
            self.poolmanager.pool_classes_by_scheme = pools

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        if not self._link:
            return super().send(request, *args, **options)
        try:
            return super().send(request, *args, **{**options, "proxies": {}})
        except requests.ConnectionError as error:
            # urllib3 wraps it in a ProtocolError, and requests wraps that.
            wrapped = error.args[0].args[-1] if isinstance(error.args[0], ProtocolError) else None
            if not isinstance(wrapped, TunnelError):
                raise
        raise wrapped


class _Connection(HTTPConnection):
    def __init__(self, *args: Any, link: Link, **options: Any) -> None:
        super().__init__(*args, **options)
        self.link = link

    @property
    def seconds(self) -> float:
        return self.timeout if isinstance(self.timeout, int | float) else DEFAULT_TIMEOUT

    def connect(self) -> None:
        self.sock = self.link.open(self.host, self.port, self.seconds)
        for option in self.socket_options or ():
            self.sock.setsockopt(*option)


class _TlsConnection(_Connection, HTTPSConnection):
    def connect(self) -> None:
        super().connect()
        try:
            self.sock = ssl_wrap_socket(
                self.sock,
                keyfile=self.key_file,
                certfile=self.cert_file,
                key_password=self.key_password,
                cert_reqs=resolve_cert_reqs(self.cert_reqs),
                ca_certs=self.ca_certs,
                ca_cert_dir=self.ca_cert_dir,
                ca_cert_data=self.ca_cert_data,
                ssl_context=self.ssl_context,
                server_hostname=self.host,
                tls_in_tls=self.link.uses_tls,
            )
        except (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError, TimeoutError):
            # The link may have broken since, or the proxy may have reported success before it connected.
            self.link.probe()
            raise self.link.unreachable(self.host, self.port, "no answer to the TLS handshake") from None
        self.is_verified = resolve_cert_reqs(self.cert_reqs) == ssl.CERT_REQUIRED


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(HTTPSConnectionPool):
    ConnectionCls = _TlsConnection
