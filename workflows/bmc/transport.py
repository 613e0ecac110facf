"""Sends single requests to one BMC's Redfish service, through its site's proxy.

It uses Basic authentication, so it opens no session, and wrong credentials cost exactly one failed login.
"""

import json
from typing import Any, NamedTuple
from urllib.parse import urljoin, urlsplit

import requests
from requests.auth import HTTPBasicAuth

from inventory.base.connections import release_connection
from inventory.base.encryption import redact
from inventory.machine.bmc import DEFAULT_PORTS, bracketed, parse_bmc
from inventory.models import Host
from workflows.bmc.errors import BmcError, BmcRefused, BmcUnreachable, LoginRefused, NoLink, Unsupported
from workflows.links.errors import LinkDown, certainly_not_sent, tunnel_error_in
from workflows.links.sessions import session_for

Json = dict[str, Any]

CONNECT_TIMEOUT = 10
MAX_REDIRECTS = 3
MAX_REPLY_BYTES = 1024 * 1024
MAX_QUOTE_LENGTH = 400


class Reply(NamedTuple):
    body: Json
    etag: str | None


class Transport:
    def __init__(self, host: Host, username: str, password: str, timeout: float) -> None:
        self.name = f"The BMC of {host}"
        if not host.bmc_address:
            raise Unsupported(f"{host} has no BMC address. Set one.")
        self.bmc = parse_bmc(host.bmc_address)
        if self.bmc.is_ipmi:
            raise Unsupported(f"{self.name} is reached by IPMI, and Ironyard manages accounts only through Redfish.")
        self._origin = f"{self.bmc.transport}://{bracketed(self.bmc.host)}:{self.bmc.effective_port}"
        self._site, self._verify_tls, self._timeout = host.site, host.bmc_verify_tls, timeout
        self._username, self._password = username, password
        self._session = session_for(self._site)

    def close(self) -> None:
        self._session.close()

    def get(self, link: str, *, anonymous: bool = False) -> Reply:
        for _ in range(MAX_REDIRECTS + 1):
            response, content = self._send("GET", link, anonymous=anonymous)
            if not response.is_redirect:
                break
            link = urljoin(response.url, response.headers["Location"])
        self._require_success(response, content, [])
        if (body := _parsed(content)) is None:
            raise BmcUnreachable(f"{self.name} gave an answer that is not Redfish. Check its address.")
        etag = response.headers.get("ETag") or body.get("@odata.etag")
        return Reply(body, etag if isinstance(etag, str) else None)

    def write(self, method: str, link: str, body: Json | None = None, etag: str | None = None) -> None:
        """Send the request once, on a new connection, so that a stale one cannot put its outcome in doubt."""
        self._session.close()
        self._session = session_for(self._site)
        response, content = self._send(method, link, body, {"If-Match": etag} if etag else {})
        self._require_success(response, content, [(body or {}).get("Password", "")])

    def _url(self, link: str) -> str:
        """Resolve a link, which must stay on this BMC, since the credentials go with it."""
        try:
            parts = urlsplit(urljoin(self._origin, link))
            place = (parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS.get(parts.scheme))
        except ValueError:
            raise BmcRefused(f"{self.name} gave a link that is not valid.") from None
        if place != (self.bmc.transport, self.bmc.host, self.bmc.effective_port):
            raise BmcRefused(f"{self.name} points to another address, which Ironyard does not follow. Check its own.")
        return f"{self._origin}/{parts.path.lstrip('/')}" + (f"?{parts.query}" if parts.query else "")

    def _send(
        self, method: str, link: str, body: Json | None = None, headers: Json | None = None, *, anonymous: bool = False
    ) -> tuple[requests.Response, bytes]:
        url = self._url(link)
        release_connection()
        try:
            with self._session.request(
                method,
                url,
                json=body,
                headers={"Accept": "application/json", "OData-Version": "4.0"} | (headers or {}),
                auth=None if anonymous else HTTPBasicAuth(self._username.encode(), self._password.encode()),
                verify=None if self._verify_tls else False,
                timeout=(min(self._timeout, CONNECT_TIMEOUT), self._timeout),
                allow_redirects=False,
                stream=True,
            ) as response:
                content = b""
                for chunk in response.iter_content(64 * 1024):
                    if len(content := content + chunk) > MAX_REPLY_BYTES:
                        break
                return response, content
        except requests.RequestException as error:
            may_have_acted = method != "GET" and not certainly_not_sent(error)
            kind = NoLink if isinstance(tunnel_error_in(error), LinkDown) else BmcUnreachable
            raise kind(f"{self.name} {_cause(error)}", may_have_acted=may_have_acted) from None

    def _require_success(self, response: requests.Response, content: bytes, secrets: list[str]) -> None:
        status = response.status_code
        if 200 <= status < 300:
            return
        error: BmcError
        words = redact(_messages(_parsed(content) or {}), [self._password, *secrets])[:MAX_QUOTE_LENGTH]
        answered = f"{self.name} answered HTTP {status}" + (f': "{words}"' if words else ".")
        if status == 401:
            error = LoginRefused(
                f"{self.name} refused the login of {self._username}: the password is wrong, or the account is locked "
                "or disabled."
            )
        elif status >= 500 and status != 501:
            error = BmcUnreachable(answered, may_have_acted=response.request.method != "GET")
        else:
            error = BmcRefused(answered, status)
        raise error


def _parsed(content: bytes) -> Json | None:
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return body if isinstance(body, dict) else None


def _messages(body: Json) -> str:
    """Return the words of a Redfish error, whose details may also be attached to the password's property."""
    error = body["error"] if isinstance(body.get("error"), dict) else {}
    details = error.get("@Message.ExtendedInfo") or body.get("Password@Message.ExtendedInfo")
    entries = [each for each in details if isinstance(each, dict)] if isinstance(details, list) else []
    texts = [each.get("Message") or each.get("MessageId") for each in entries] or [error.get("message")]
    return " ".join(text for text in texts if isinstance(text, str) and text.isprintable())


def _cause(error: requests.RequestException) -> str:
    if tunnel := tunnel_error_in(error):
        return f"cannot be reached: {tunnel}."
    if isinstance(error, requests.exceptions.SSLError):
        return "failed the TLS handshake. The worker must trust its certificate, unless bmc_verify_tls is off."
    if certainly_not_sent(error):
        return "cannot be reached. The worker needs a route to it, or the site needs a proxy."
    return "did not answer in time." if isinstance(error, requests.Timeout) else "closed the connection."
