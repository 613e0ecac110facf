"""Open a connection to Temporal, and put each way that it can fail in one line."""

import ssl
from pathlib import Path

from django.conf import settings
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from workflows.temporal.security import TemporalSecurity


class TemporalUnusable(RuntimeError):
    """Temporal cannot be used.

    The one line gives the cause and the next step, and `passing` says that waiting may do.
    """

    def __init__(self, line: str, *, passing: bool = False) -> None:
        super().__init__(line)
        self.passing = passing


async def open_client() -> Client:
    security: TemporalSecurity = settings.TEMPORAL_SECURITY
    tls = _tls(security) if security.tls else False
    try:
        return await Client.connect(
            settings.TEMPORAL_ADDRESS, namespace=settings.TEMPORAL_NAMESPACE, api_key=security.api_key, tls=tls
        )
    except (RuntimeError, ValueError) as error:
        raise explained(error) from None


def explained(error: Exception) -> TemporalUnusable:
    """Convert an SDK error into one line. The SDK gives a failed connection only as a dump of its Rust error."""
    security: TemporalSecurity = settings.TEMPORAL_SECURITY
    temporal, namespace = f"Temporal at {settings.TEMPORAL_ADDRESS}", settings.TEMPORAL_NAMESPACE
    status = error.status if isinstance(error, RPCError) else None
    words = " ".join(str(error).split())
    if security.api_key:
        words = words.replace(security.api_key, "[hidden]")

    def says(*signs: str) -> bool:
        return any(sign in words for sign in signs)

    if status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED) or says(
        "Unauthenticated", "PermissionDenied"
    ):
        refused = "refused the API key" if security.api_key else "refused a client with no API key"
        return TemporalUnusable(
            f"{temporal} {refused}. Check IRONYARD_TEMPORAL_API_KEY or the client certificate, "
            f"and that it may use the namespace {namespace}."
        )
    if status == RPCStatusCode.NOT_FOUND:
        return TemporalUnusable(
            f"{temporal} has no namespace {namespace}. Correct IRONYARD_TEMPORAL_NAMESPACE, or run "
            f"`ironyard temporal -- operator namespace create --namespace {namespace} --retention 720h`."
        )
    if says("NotValidForName"):
        return TemporalUnusable(
            f"The certificate of {temporal} is for another name. Set IRONYARD_TEMPORAL_TLS_SERVER_NAME to that name."
        )
    if says("InvalidCertificate(Expired", "InvalidCertificate(NotValidYet"):
        return TemporalUnusable(f"The certificate of {temporal} is out of date. Renew it, or check this clock.")
    if says("InvalidCertificate", "NativeCertsNotFound"):
        return TemporalUnusable(
            f"The certificate of {temporal} is not trusted. Set IRONYARD_TEMPORAL_TLS_CA to the CA that signed it."
        )
    if says("InvalidContentType", "InvalidMessage"):
        return TemporalUnusable(f"{temporal} does not speak TLS. Check the port, or turn IRONYARD_TEMPORAL_TLS off.")
    if says("AlertReceived"):
        return TemporalUnusable(
            f"{temporal} refused the TLS handshake. Check IRONYARD_TEMPORAL_TLS_CERT and IRONYARD_TEMPORAL_TLS_KEY."
        )
    if isinstance(error, ValueError):
        return TemporalUnusable(f"Cannot reach {temporal}: {words[:200]}. Check the IRONYARD_TEMPORAL_* variables.")
    if says("ConnectionRefused", "dns error", "TimedOut"):
        return TemporalUnusable(
            f"{temporal} does not answer. Check that it runs, and IRONYARD_TEMPORAL_ADDRESS.", passing=True
        )
    if status is None:
        # A server that dislikes a client's TLS often just hangs up, as one that is stopping does.
        wants = "accepts IRONYARD_TEMPORAL_TLS_CERT" if security.tls else "needs no IRONYARD_TEMPORAL_TLS"
        return TemporalUnusable(f"{temporal} dropped the connection. Check that it runs and {wants}.", passing=True)
    return TemporalUnusable(f"{temporal} failed with {status.name} ({words[:200]}). See its log.", passing=True)


def _tls(security: TemporalSecurity) -> TLSConfig:
    """Read and check the TLS files.

    That is done at each try, so a fix needs no restart. The SDK would not say which is bad.
    """
    ca, cert, key = _read(security.ca, "CA"), _read(security.cert, "CERT"), _read(security.key, "KEY")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if security.ca:
            context.load_verify_locations(security.ca)
    except OSError:
        raise TemporalUnusable(f"{security.ca} holds no certificate. Give IRONYARD_TEMPORAL_TLS_CA as PEM.") from None
    try:
        if security.cert:
            # The empty password keeps OpenSSL from prompting for one.
            context.load_cert_chain(security.cert, security.key, password="")
    except OSError:
        raise TemporalUnusable(
            f"{security.cert} and {security.key} are not a matching pair. "
            "Give IRONYARD_TEMPORAL_TLS_CERT and IRONYARD_TEMPORAL_TLS_KEY as PEM, with no passphrase."
        ) from None
    return TLSConfig(server_root_ca_cert=ca, domain=security.server_name, client_cert=cert, client_private_key=key)


def _read(path: Path | None, variable: str) -> bytes | None:
    try:
        return path.read_bytes() if path else None
    except OSError as error:
        raise TemporalUnusable(
            f"Cannot read {path}: {error.strerror}. Check IRONYARD_TEMPORAL_TLS_{variable}."
        ) from None
