"""These are the ways in which a site's proxy can fail to open a tunnel. No text holds the proxy's credentials."""

import requests
from urllib3.exceptions import ConnectTimeoutError, NewConnectionError


class TunnelError(requests.ConnectionError):
    """No tunnel was opened, so the request was certainly not sent. The text is a clause that gives the cause."""

    remedy: str


class LinkDown(TunnelError):
    """The proxy does not answer, or does not let Ironyard in. That says nothing about the servers behind it."""

    def __init__(self, site: str, cause: str, remedy: str) -> None:
        super().__init__(f"the link to the site is down (the proxy of {site} {cause})")
        self.remedy = remedy


class Forbidden(TunnelError):
    """The proxy's rules forbid the destination, which may well be running."""

    remedy = "Allow CONNECT to that host and port in the proxy's rules."


class Unreachable(TunnelError):
    """The link is up, and the destination does not answer at the site."""

    remedy = "Check that it runs, that its name resolves at the site, and that the dial-out or the proxy permits it."


def causes_of(error: BaseException) -> list[BaseException]:
    """Return the error, followed by those that led to it. An earlier request's failure is not one of them."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        if sum(isinstance(each, requests.RequestException) for each in (*causes, cause)) > 1:
            break
        causes.append(cause)
    return causes


def tunnel_error_in(error: BaseException) -> TunnelError | None:
    """Return the failure to open a tunnel that led to this error, if one did."""
    return next((cause for cause in causes_of(error) if isinstance(cause, TunnelError)), None)


def certainly_not_sent(error: BaseException) -> bool:
    """Return whether a request failed before any of it was sent, with or without a proxy."""
    return any(
        isinstance(cause, TunnelError | NewConnectionError | ConnectTimeoutError) or hasattr(cause, "verify_message")
        for cause in causes_of(error)
    )
