"""This module reads the IRONYARD_TEMPORAL_* variables for TLS and the API key.

It reads no file, since `web` needs none.
"""

from pathlib import Path

from deploy import environment
from deploy.errors import SetupError
from workflows.temporal.security import TemporalSecurity

_TLS_DETAILS = ("TEMPORAL_TLS_CA", "TEMPORAL_TLS_CERT", "TEMPORAL_TLS_KEY", "TEMPORAL_TLS_SERVER_NAME")
VARIABLES = (*_TLS_DETAILS, "TEMPORAL_TLS", "TEMPORAL_API_KEY")


def security() -> TemporalSecurity:
    ca, cert, key, server_name = details = [environment.text(name) for name in _TLS_DETAILS]
    api_key = environment.text("TEMPORAL_API_KEY")
    # A key goes in the clear only if somebody says so, as inside a service mesh.
    tls = environment.flag("TEMPORAL_TLS") if environment.text("TEMPORAL_TLS") else any([*details, api_key])
    if any(details) and not tls:
        raise SetupError("IRONYARD_TEMPORAL_TLS is false, but an IRONYARD_TEMPORAL_TLS_* is set. Unset one of them.")
    if bool(cert) != bool(key):
        raise SetupError("A client certificate needs its key. Set both IRONYARD_TEMPORAL_TLS_CERT and _TLS_KEY.")
    if not all("!" <= character <= "~" for character in api_key):
        raise SetupError("IRONYARD_TEMPORAL_API_KEY holds a space or an odd character. Give the key alone.")
    return TemporalSecurity(tls, _path(ca), _path(cert), _path(key), server_name or None, api_key or None)


def cli_variables() -> dict[str, str]:
    """Return the TLS and API key settings under the names that the Temporal CLI reads."""
    given = security()
    if not any(map(environment.text, VARIABLES)):
        return {}
    values = {
        "TEMPORAL_TLS": str(given.tls).lower(),
        "TEMPORAL_TLS_SERVER_CA_CERT_PATH": given.ca,
        "TEMPORAL_TLS_CLIENT_CERT_PATH": given.cert,
        "TEMPORAL_TLS_CLIENT_KEY_PATH": given.key,
        "TEMPORAL_TLS_SERVER_NAME": given.server_name,
        "TEMPORAL_API_KEY": given.api_key,
    }
    return {name: str(value) for name, value in values.items() if value}


def _path(text: str) -> Path | None:
    return Path(text).expanduser() if text else None
