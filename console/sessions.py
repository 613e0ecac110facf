"""This module begins and ends a browser's session, and records an event for each attempt."""

from datetime import timedelta

from django.contrib import auth
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils import timezone

from console.problems import Problem
from inventory.events import record_sign_in
from inventory.services.accounts import sign_in_limits as limits

RETRY_AFTER = {"Retry-After": str(limits.PAUSE_MINUTES * 60)}
TOO_MANY = Problem(
    429,
    "too_many_attempts",
    f"Too many sign-ins from your address have failed. Wait {limits.PAUSE_MINUTES} minutes, or use a new sign-in link.",
    headers=RETRY_AFTER,
)


def address_of(request: HttpRequest) -> str:
    """Return the client's address. The web server takes it from `X-Forwarded-For`, if a trusted proxy sent that."""
    return str(request.META.get("REMOTE_ADDR", ""))[:64]


def begin(request: HttpRequest, user: User, way: str, lifetime: timedelta | None = None) -> None:
    record_sign_in("signed_in", user, {"way": way, "address": address_of(request)})
    auth.login(request, user)
    # A moment, since a number of seconds would start anew whenever the session is saved.
    request.session.set_expiry(timezone.now() + lifetime if lifetime else None)
    request.session.clear_expired()


def end(request: HttpRequest) -> None:
    user = request.user
    # First, since the event makes websockets check their sessions again.
    auth.logout(request)
    if isinstance(user, User):
        record_sign_in("signed_out", user, {"address": address_of(request)})


def record_failure(request: HttpRequest, way: str, cause: str, user: User | None = None) -> None:
    record_sign_in("sign_in_failed", user, {"way": way, "cause": cause, "address": address_of(request)})


def record_pause(request: HttpRequest, way: str, user: User | None = None) -> None:
    if limits.take(limits.for_reporting(way, address_of(request))):
        record_failure(request, way, TOO_MANY.code, user)


def count_failure(request: HttpRequest, way: str, cause: str, user: User | None = None) -> bool:
    """Record a failed sign-in, and return False if its address is over the limit."""
    if limits.take(limits.for_address(way, address_of(request))):
        record_failure(request, way, cause, user)
        return True
    record_pause(request, way, user)
    return False
