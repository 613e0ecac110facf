"""A listener says where the web server listens, and at which address people reach it."""

import http.client
import ipaddress
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from deploy.embedded.ports import LOOPBACK
from deploy.environment import bracketed, origin
from deploy.errors import SetupError

LOOPBACK_OF_WILDCARD = {"0.0.0.0": LOOPBACK, "::": "::1"}


@dataclass(frozen=True)
class Listener:
    address: str
    port: int
    tls_cert: Path | None = None
    tls_key: Path | None = None
    given_public_url: str | None = None

    @property
    def public_url(self) -> str:
        host = socket.gethostname() if self.address in LOOPBACK_OF_WILDCARD else self.address
        return origin(self.given_public_url or self._url_of(host))

    @property
    def local_url(self) -> str:
        return self._url_of(self._local_address)

    @property
    def is_exposed_in_clear(self) -> bool:
        try:
            loopback = ipaddress.ip_address(self.address).is_loopback
        except ValueError:
            loopback = self.address == "localhost"
        return not loopback and not self.public_url.startswith("https://")

    def as_environment(self) -> dict[str, str]:
        return {
            "IRONYARD_LISTEN": self.address,
            "IRONYARD_PORT": str(self.port),
            "IRONYARD_TLS_CERT": str(self.tls_cert or ""),
            "IRONYARD_TLS_KEY": str(self.tls_key or ""),
            "IRONYARD_PUBLIC_URL": self.public_url,
        }

    def check_tls(self) -> None:
        if not self.tls_cert and not self.tls_key:
            return
        if not self.tls_cert or not self.tls_key:
            raise SetupError("TLS needs a certificate and its key. Give both --tls-cert and --tls-key.")
        try:
            # The empty password keeps OpenSSL from prompting for one.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            cause = "they are not a matching pair" if isinstance(error, ssl.SSLError) else error.strerror
            raise SetupError(
                f"Cannot use {self.tls_cert} and {self.tls_key} for TLS: {cause}. "
                "Give a PEM certificate and its PEM key, with no passphrase."
            ) from error

    def is_ready(self) -> bool:
        connection = http.client.HTTPConnection(self._local_address, self.port, timeout=2)
        if self.tls_cert:
            # Our own port, by an address that the certificate need not name. Nothing secret is sent.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection = http.client.HTTPSConnection(self._local_address, self.port, timeout=2, context=context)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    @property
    def _local_address(self) -> str:
        return LOOPBACK_OF_WILDCARD.get(self.address, self.address)

    def _url_of(self, host: str) -> str:
        return f"{'https' if self.tls_cert else 'http'}://{bracketed(host)}:{self.port}"
