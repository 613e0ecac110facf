"""How a call to Ironic can fail, sorted by what the caller may do next."""

import json
import re

import requests
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError

_TRY_AGAIN = re.compile(
    r"is locked by|state transition is in progress|No valid host was found|No conductor service", re.I
)
_GAVE_UP = re.compile(r"time[d ]*out|connection|unreachable|rpc|messag", re.I)


class IronicError(Exception):
    """Its text names the Ironic, quotes it where it spoke, and holds no secret."""

    # False only where it is certain that Ironic did not act on the call.
    may_have_acted = False


class Unavailable(IronicError):
    """No answer, or one that is not Ironic's."""

    def __init__(self, message: str, *, may_have_acted: bool) -> None:
        super().__init__(message)
        self.may_have_acted = may_have_acted


class Broke(Unavailable):
    """Ironic itself ended the call with a server error. It may have acted first, but it will not act later."""

    def __init__(self, message: str) -> None:
        super().__init__(message, may_have_acted=True)


class Busy(IronicError):
    """Ironic said no for now: the node is locked, or no conductor is free."""


class Refused(IronicError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def error_of_reply(name: str, reply: requests.Response) -> IronicError:
    status, words = reply.status_code, _ironics_words(reply)
    if status == 401:
        return Refused(f"{name} refused our credentials (HTTP 401). Correct its user name and password.", status)
    if words is None:
        return Unavailable(not_ironic(name, reply), may_have_acted=not 300 <= status < 500)
    message = f'{name} answered HTTP {status}: "{words}"'
    if status == 503 or (status < 500 and _TRY_AGAIN.search(words)):
        return Busy(message)
    if status < 500:
        return Refused(message, status)
    # A conductor that its API gave up on may still get to the call.
    return Broke(message) if status == 500 and not _GAVE_UP.search(words) else Unavailable(message, may_have_acted=True)


def not_ironic(name: str, reply: requests.Response) -> str:
    kind = reply.headers.get("Content-Type", "no content").split(";")[0][:50]
    return f"{name} answered HTTP {reply.status_code} with {kind}, not as Ironic does. Check its URL and any proxy."


def _ironics_words(reply: requests.Response) -> str | None:
    try:
        error = reply.json()["error_message"]
        return str((json.loads(error) if isinstance(error, str) else error)["faultstring"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def error_of_transport(name: str, error: BaseException, timeout: float) -> Unavailable:
    causes = _causes(error)

    def found(*kinds: type[BaseException]) -> BaseException | None:
        return next((cause for cause in causes if isinstance(cause, kinds)), None)

    if reason := next(filter(None, (getattr(cause, "verify_message", None) for cause in causes)), None):
        return Unavailable(
            f"The certificate of {name} is not trusted ({reason}). Set its ca_certificate.", may_have_acted=False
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


def _causes(error: BaseException) -> list[BaseException]:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    return causes
