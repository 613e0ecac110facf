"""This module builds the openstacksdk connection to one Ironic from its record.

The SDK's configuration loader is never used, so no `OS_*` variable and no clouds.yaml of the worker has any effect.
"""

import secrets
import tempfile
from collections.abc import Iterable
from typing import IO, Any
from urllib.parse import urlsplit

import requests
from cryptography.hazmat.primitives import serialization
from keystoneauth1 import http_basic, noauth, plugin, session
from keystoneauth1.identity import v3
from openstack.config import cloud_region
from openstack.connection import Connection
from requests.utils import get_environ_proxies, select_proxy

from inventory.models import Auth, Ironic
from workflows.links.link import Link, trusted_bundle
from workflows.links.sessions import LinkAdapter

KEYSTONE_TIMEOUT = 10
# Each of an Ironic's threads may make several reads at once, and a socket beyond this number is closed after one call.
KEPT_SOCKETS = 32
_CONNECTION_FIELDS = (
    "name",
    "url",
    "auth",
    "username",
    "password_sealed",
    "keystone_url",
    "keystone_project",
    "keystone_domain",
    "application_credential_id",
    "application_credential_secret_sealed",
    "ca_certificate",
    "client_certificate_sealed",
    "client_key_sealed",
)


def connection_settings(ironic: Ironic) -> tuple[str, ...]:
    """Return the values that a connection is built from. When one changes, the Ironic needs a new connection."""
    site = ironic.site
    return *(getattr(ironic, field) for field in _CONNECTION_FIELDS), site.name, site.proxy_url, site.proxy_sealed


def connect(ironic: Ironic, link: Link | None) -> Connection:
    """Return a connection that neither retries, follows redirects nor caches. Building it sends nothing."""
    tls = _TlsFiles(ironic)
    proxies = {} if link else _proxies_for(filter(None, (ironic.url, ironic.keystone_url)))
    authenticated = session.Session(
        _auth_plugin(ironic),
        session=_HttpSession(proxies, tls, link),
        verify=tls.verify,
        cert=tls.client,
        timeout=KEYSTONE_TIMEOUT,
        redirect=False,
        user_agent="ironyard",
    )
    region = cloud_region.from_session(
        authenticated,
        name=ironic.name,
        # keystoneauth uses the endpoint as a format string.
        baremetal_endpoint_override=ironic.url.replace("%", "%%"),
        baremetal_connect_retries=0,
        baremetal_status_code_retries=0,
    )
    return Connection(config=region)


def _auth_plugin(ironic: Ironic) -> plugin.BaseAuthPlugin:
    keystone = ironic.keystone_url.rstrip("/").removesuffix("/v3") + "/v3"
    if ironic.auth == Auth.HTTP_BASIC:
        return http_basic.HTTPBasicAuth(username=ironic.username, password=ironic.password)
    if ironic.auth == Auth.APPLICATION_CREDENTIAL:
        return v3.ApplicationCredential(
            keystone,
            application_credential_id=ironic.application_credential_id,
            application_credential_secret=ironic.application_credential_secret,
        )
    if ironic.auth == Auth.KEYSTONE:
        scope: dict[str, Any] = {"system_scope": "all"}
        if ironic.keystone_project:
            scope = {"project_name": ironic.keystone_project, "project_domain_name": ironic.keystone_domain}
        return v3.Password(
            keystone,
            username=ironic.username,
            password=ironic.password,
            user_domain_name=ironic.keystone_domain,
            **scope,
        )
    return noauth.NoAuth()


def _proxies_for(urls: Iterable[str]) -> dict[str, str]:
    chosen = {urlsplit(url): select_proxy(url, get_environ_proxies(url)) for url in urls}
    return {f"{url.scheme}://{url.hostname}": proxy for url, proxy in chosen.items() if proxy}


class _TlsFiles:
    """requests takes certificates only as files, which exist for as long as this object does.

    A killed worker leaves them behind, so the client key is encrypted with a passphrase that is only in memory.
    """

    def __init__(self, ironic: Ironic) -> None:
        self._files: list[IO[bytes]] = []
        self.verify: str | bool = trusted_bundle() or True
        self.client: str | None = None
        self.passphrase = secrets.token_hex()
        if ironic.ca_certificate:
            self.verify = self._write("ca", ironic.ca_certificate.encode())
        if certificate := ironic.client_certificate:
            key = serialization.load_pem_private_key(ironic.client_key.encode(), None).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.BestAvailableEncryption(self.passphrase.encode()),
            )
            self.client = self._write("client", key + certificate.encode())

    def _write(self, kind: str, content: bytes) -> str:
        file = tempfile.NamedTemporaryFile(prefix=f"ironyard-{kind}-", suffix=".pem")  # noqa: SIM115
        file.write(content)
        file.flush()
        self._files.append(file)
        return file.name


class _TlsAdapter(LinkAdapter, session.TCPKeepAliveAdapter):
    """This adapter gives urllib3 the passphrase of the client key, for which requests has no option."""

    def __init__(self, tls: _TlsFiles, link: Link | None) -> None:
        super().__init__(link, pool_maxsize=KEPT_SOCKETS)
        self._tls = tls

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {**pool, "key_password": self._tls.passphrase}


class _HttpSession(requests.Session):
    """This session keeps its sockets open between calls. A call with `new_socket=True` gets one of its own."""

    def __init__(self, proxies: dict[str, str], tls: _TlsFiles, link: Link | None) -> None:
        super().__init__()
        # Otherwise requests goes through the whole environment for each call, at a third of its cost.
        self.trust_env, self.proxies, self._tls, self._link = False, proxies, tls, link
        adapter = _TlsAdapter(tls, link)
        for scheme in ("http://", "https://"):
            self.mount(scheme, adapter)

    def request(self, *args: Any, new_socket: bool = False, **options: Any) -> requests.Response:
        if not new_socket:
            return super().request(*args, **options)
        with _HttpSession(dict(self.proxies), self._tls, self._link) as single_use:
            return single_use.request(*args, **options)
