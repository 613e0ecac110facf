"""This module asks a site's proxy for a tunnel, and works out which hop failed if it gets none."""

import base64
import http.client
import os
import socket
import ssl
from functools import cached_property
from urllib.parse import unquote, urlsplit

import requests
from python_socks import ProxyConnectionError, ProxyError, ProxyType
from python_socks.sync import Proxy

from inventory.models import Site
from workflows.links.errors import Forbidden, LinkDown, TunnelError, Unreachable

PROBE_TIMEOUT = 5
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
# RFC 1928: version 5, offering two methods, which are no authentication and a password.
_SOCKS_GREETING = b"\x05\x02\x00\x02"
_SOCKS_UNREACHABLE = {
    1: "the connection failed",
    3: "the network is unreachable",
    4: "the host is unreachable",
    5: "the connection was refused",
    6: "the connection timed out",
}


class Link:
    """A link is the way to one site through its proxy. Names are always resolved by the proxy."""

    def __init__(self, site: Site) -> None:
        url = urlsplit(site.proxy)
        self.site, self.uses_tls, self._is_socks = site.name, url.scheme == "https", url.scheme.startswith("socks")
        self._host, self._port = url.hostname or "", url.port or _DEFAULT_PORTS[url.scheme]
        self._username, self._password = unquote(url.username or ""), unquote(url.password or "")

    def open(self, host: str, port: int, timeout: float) -> socket.socket:
        """Return a socket that leads to the destination, or raise `TunnelError`."""
        try:
            return (self._open_socks if self._is_socks else self._open_http)(host, port, timeout)
        except TunnelError:
            raise
        except TimeoutError:
            cause = "timed out"
        except UnicodeError:
            cause = "that is not a valid name"
        except (OSError, http.client.HTTPException, ProxyError):
            # This is how OpenSSH refuses, whatever the cause.
            cause = "it is down, or the proxy does not permit it"
        # Silence or a closed socket may be the fault of either hop.
        self.probe()
        raise self.unreachable(host, port, cause)

    def probe(self) -> None:
        """Raise `LinkDown` unless the proxy itself answers. Nothing is sent to any server behind it.

        Connecting is not enough: with a dial-out, the centre's sshd accepts even while the site is cut off.
        """
        question, answer = _SOCKS_GREETING, b"\x05"
        if not self._is_socks:
            question, answer = (
                f"OPTIONS * HTTP/1.1\r\nHost: {_authority(self._host, self._port)}\r\n\r\n".encode(),
                b"H",
            )
        with self._connect(PROBE_TIMEOUT) as sock:
            try:
                sock.sendall(question)
                first = sock.recv(1024)[:1]
            except TimeoutError:
                raise self._silent() from None
            except OSError:
                first = b""
        if first != answer:
            raise self._down(
                f"does not answer as {'a SOCKS5' if self._is_socks else 'an HTTP'} proxy does",
                "Check the scheme and the port of the site's proxy, and that the site has dialled out.",
            )

    def outage(self) -> LinkDown | None:
        """Return why the link is down, or None if it is up."""
        try:
            self.probe()
        except LinkDown as error:
            return error
        return None

    def unreachable(self, host: str, port: int, cause: str) -> Unreachable:
        return Unreachable(f"the proxy of {self.site} cannot reach {_authority(host, port)} ({cause})")

    def _open_socks(self, host: str, port: int, timeout: float) -> socket.socket:
        proxy = Proxy(ProxyType.SOCKS5, self._host, self._port, self._username, self._password, rdns=True)
        try:
            return proxy.connect(host, port, timeout)
        except ProxyConnectionError as error:
            raise self._not_connected(error.__cause__) from None
        except ProxyError as error:
            if error.error_code in _SOCKS_UNREACHABLE:
                raise self.unreachable(host, port, _SOCKS_UNREACHABLE[error.error_code]) from None
            if error.error_code:
                raise self._forbidden(host, port, f"SOCKS reply {error.error_code:d}") from None
            if "authentication" in str(error):
                raise self._credentials_refused() from None
            raise

    def _open_http(self, host: str, port: int, timeout: float) -> socket.socket:
        """Use CONNECT for plain HTTP too, so that no answer of the proxy can be taken for the destination's."""
        head = f"CONNECT {_authority(host, port)} HTTP/1.1\r\nHost: {_authority(host, port)}\r\n"
        if self._username:
            credentials = base64.b64encode(f"{self._username}:{self._password}".encode()).decode()
            head += f"Proxy-Authorization: Basic {credentials}\r\n"
        sock = self._connect(timeout)
        try:
            sock.sendall(f"{head}\r\n".encode())
            with http.client.HTTPResponse(sock, method="CONNECT") as reply:
                reply.begin()
            if 200 <= reply.status < 300:
                return sock
            # tinyproxy answers a wrong password with 401.
            if reply.status in (401, 407):
                raise self._credentials_refused()
            if reply.status in (500, 502, 503, 504):
                raise self.unreachable(host, port, f"HTTP {reply.status}")
            raise self._forbidden(host, port, f"HTTP {reply.status}")
        except BaseException:
            sock.close()
            raise

    def _connect(self, timeout: float) -> socket.socket:
        try:
            sock = socket.create_connection((self._host, self._port), timeout)
            return self._tls.wrap_socket(sock, server_hostname=self._host) if self.uses_tls else sock
        except OSError as error:
            raise self._not_connected(error) from None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        bundle = trusted_bundle() or requests.certs.where()
        context.load_verify_locations(**{"capath" if os.path.isdir(bundle) else "cafile": bundle})  # noqa: PTH112
        return context

    def _not_connected(self, error: BaseException | None) -> LinkDown:
        if isinstance(error, ssl.SSLCertVerificationError):
            return self._down(
                f"has a certificate that is not trusted: {error.verify_message.rstrip('.')}",
                "Add its CA to the worker's REQUESTS_CA_BUNDLE.",
            )
        if isinstance(error, ssl.SSLError):
            return self._down("fails at TLS", "Check whether the site's proxy should begin with http://.")
        return self._down(
            f"cannot be reached: {getattr(error, 'strerror', None) or 'timed out'}",
            "Check that the proxy runs, or that the site has dialled out.",
        )

    def _silent(self) -> LinkDown:
        return self._down("accepts connections, but does not answer", "Check the network between here and the site.")

    def _credentials_refused(self) -> LinkDown:
        return self._down("refuses our credentials", "Correct the user and password in the site's proxy.")

    def _down(self, cause: str, remedy: str) -> LinkDown:
        return LinkDown(self.site, cause, remedy)

    def _forbidden(self, host: str, port: int, answer: str) -> Forbidden:
        return Forbidden(f"the proxy of {self.site} does not allow {_authority(host, port)} ({answer})")


def link_to(site: Site) -> Link | None:
    """Return the link to the site, or None if it has no proxy."""
    return Link(site) if site.proxy else None


def trusted_bundle() -> str | None:
    """Return the CA bundle that the environment names, as requests would read it."""
    return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
