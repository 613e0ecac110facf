"""How a call to Ironic can fail, sorted by what the caller may do next."""

import json
import re

import requests
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError

from workflows.links.errors import Forbidden, LinkDown, causes_of, tunnel_error_in
from workflows.links.link import Link

_TRY_AGAIN = re.compile(
    r"is locked by|state transition is in progress|No valid host was found|No conductor service", re.I
)
# Ironic 2023.1 answers this with a 500, and later releases with a 503. It is checked before the node is touched.
_AT_ITS_LIMIT = re.compile(r"The concurrent action limit for \w+ has been reached")
# Ironic answers a token of the wrong scope with a 500.
_WRONG_SCOPE = re.compile(r"requires a scope of .*, request was made with \w+ scope")
# The server errors that are known to end a call: a database's refusal, and the two ways in which Ironic's API passes
# on a conductor's own error. After any other, a conductor may still get to the call.
_FINAL = re.compile(r"database is locked|Deadlock found|^Unexpected error raised by RPC|^Remote error: ")
# The API could not even connect to the node's conductor over JSON-RPC, which is served at the root of its URL.
_CONDUCTOR_GONE = re.compile(
    r"Unable to establish connection to https?://([^/ ]+): .* with url: / .*Failed to establish a new connection", re.S
)
# A server's TLS alert about our certificate, and the pages with which nginx says the same after the handshake.
_CERTIFICATE_ALERT = re.compile(r"\[SSL: \w*ALERT_\w*(CERTIFICATE|UNKNOWN_CA)")
_CERTIFICATE_PAGE = re.compile(r"<title>400 (No required SSL certificate was sent|The SSL certificate error)")
_CONDUCTOR_STOPPED = re.compile(r"aborted due to conductor (take over|restart)|can't be resumed by conductor")


class IronicError(Exception):
    """A call to Ironic failed. The text names the Ironic, quotes it where it spoke, and holds no secret."""

    # False only where it is certain that Ironic did not act on the call.
    may_have_acted = False


class Unavailable(IronicError):
    """The call got no answer, or one that is not Ironic's."""

    def __init__(self, message: str, *, may_have_acted: bool) -> None:
        super().__init__(message)
        self.may_have_acted = may_have_acted


class ServerError(Unavailable):
    """Ironic itself ended the call with a server error. It may have acted first, but it will not act later."""

    def __init__(self, message: str) -> None:
        super().__init__(message, may_have_acted=True)


class KeystoneUnavailable(Unavailable):
    """No token could be issued or validated, which says nothing about Ironic itself."""

    def __init__(self, message: str) -> None:
        super().__init__(message, may_have_acted=False)


class NoLink(Unavailable):
    """The site's proxy is down or forbids the call, which says nothing about Ironic itself."""

    def __init__(self, message: str, cause: LinkDown | Forbidden, *, may_have_acted: bool) -> None:
        super().__init__(message, may_have_acted=may_have_acted)
        self.is_forbidden, self.remedy = isinstance(cause, Forbidden), cause.remedy


class Busy(IronicError):
    """Ironic said no for now: the node is locked, no conductor is free, or it has as much work as it allows."""


class Refused(IronicError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def error_of_reply(name: str, reply: requests.Response) -> IronicError:
    status, words = reply.status_code, _fault_string(reply)
    if status == 401:
        return Refused(f"{name} refused our credentials (HTTP 401). Correct how it signs in.", status)
    if refuses_certificate(reply):
        return certificate_refused(name)
    if words is None and status == 503 and "keystone" in reply.text[:1000].lower():
        return KeystoneUnavailable(f"{name} cannot reach its Keystone to validate our token (HTTP 503).")
    if words is None:
        return Unavailable(not_ironic(name, reply), may_have_acted=not 300 <= status < 500)
    message = f'{name} answered HTTP {status}: "{words}"'
    if status == 500 and _WRONG_SCOPE.search(words):
        return Refused(
            f"{message} Clear its Keystone project, and use the password of an admin on the system. "
            "An application credential always has a project.",
            403,
        )
    if status == 500 and (gone := _CONDUCTOR_GONE.match(words)) and reply.request.method != "GET":
        return Busy(
            f"{name} cannot reach its conductor {gone[1]}. Waiting for it to return, or for another to take over."
        )
    if status == 503 or (_TRY_AGAIN if status < 500 else _AT_ITS_LIMIT).search(words):
        return Busy(message)
    if status < 500:
        return Refused(message, status)
    return ServerError(message) if status == 500 and _FINAL.search(words) else Unavailable(message, may_have_acted=True)


def refuses_certificate(outcome: requests.Response | BaseException) -> bool:
    """Return whether the server demanded a client certificate, and got none that it accepts."""
    if isinstance(outcome, requests.Response):
        return outcome.status_code == 400 and bool(_CERTIFICATE_PAGE.search(outcome.text[:1000]))
    return any(
        isinstance(cause, requests.exceptions.SSLError) and _CERTIFICATE_ALERT.search(str(cause))
        for cause in causes_of(outcome)
    )


def certificate_refused(name: str) -> Refused:
    """Treat it as a wrong password is treated, so that an expired certificate causes no failover."""
    return Refused(f"{name} demands a client certificate that it trusts. Set one, or renew ours.", 401)


def conductor_stopped(last_error: str) -> bool:
    """Return whether Ironic failed the work on a node because the conductor that was doing it stopped."""
    return bool(_CONDUCTOR_STOPPED.search(last_error))


def not_ironic(name: str, reply: requests.Response) -> str:
    kind = reply.headers.get("Content-Type", "no content").split(";")[0][:50]
    return f"{name} answered HTTP {reply.status_code} with {kind}, not as Ironic does. Check its URL and any proxy."


def _fault_string(reply: requests.Response) -> str | None:
    try:
        error = reply.json()["error_message"]
        return str((json.loads(error) if isinstance(error, str) else error)["faultstring"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def error_through(link: Link | None, name: str, error: BaseException, timeout: float) -> Unavailable:
    """Return how a call to a site failed. If it broke inside its tunnel, ask the proxy whether the link did."""
    if tunnel := tunnel_error_in(error):
        message = f"Cannot connect to {name}: {tunnel}."
        if isinstance(tunnel, LinkDown | Forbidden):
            return NoLink(message, tunnel, may_have_acted=False)
        return Unavailable(message, may_have_acted=False)
    failure = error_of_transport(name, error, timeout)
    if link and failure.may_have_acted and (outage := link.outage()):
        return NoLink(f"No answer came from {name}: {outage}.", outage, may_have_acted=True)
    return failure


def error_of_transport(name: str, error: BaseException, timeout: float) -> Unavailable:
    causes = causes_of(error)

    def found(*kinds: type[BaseException]) -> BaseException | None:
        return next((cause for cause in causes if isinstance(cause, kinds)), None)

    if reason := next(filter(None, (getattr(cause, "verify_message", None) for cause in causes)), None):
        return Unavailable(
            f"The certificate of {name} is not trusted ({reason}). Set its CA certificate.", may_have_acted=False
        )
    if found(NewConnectionError, ConnectTimeoutError):
        reason = getattr(causes[-1], "strerror", None) or "timed out"
        return Unavailable(f"Cannot connect to {name}: {reason}.", may_have_acted=False)
    if found(TimeoutError, requests.Timeout):
        return Unavailable(f"{name} did not answer within {timeout:g} s.", may_have_acted=True)
    if found(requests.exceptions.SSLError):
        return Unavailable(
            f"TLS with {name} failed. Check whether its URL should be http or https.", may_have_acted=True
        )
    return Unavailable(f"The connection to {name} broke before it answered.", may_have_acted=True)
