"""Limits on signing in. They are counted in the database, so that all web processes share them."""

import ipaddress
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone
from django.utils.crypto import salted_hmac

from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Event, SignInAttempt

PAUSE_MINUTES = 5
MAX_FOR_NAME_AT_ADDRESS = 10
MAX_FOR_ADDRESS = 30
MAX_FOR_NAME = 50


class Limit(NamedTuple):
    on: tuple[str, ...]
    most: int

    @property
    def key(self) -> str:
        return salted_hmac("sign-in attempt", ascii(self.on), algorithm="sha256").hexdigest()


def for_address(way: str, address: str) -> list[Limit]:
    return [Limit((way, _network_of(address)), MAX_FOR_ADDRESS)]


def for_password(username: str, address: str) -> list[Limit]:
    limits = [*for_address("password", address), Limit(("at", _network_of(address), username), MAX_FOR_NAME_AT_ADDRESS)]
    # Guessing from many addresses must not keep the user out of a place that they have signed in from.
    known = Event.objects.filter(object="user", object_id=username, type="user.signed_in", data__address=address)
    return limits if known.exists() else [*limits, Limit(("name", username), MAX_FOR_NAME)]


def for_reporting(way: str, address: str) -> list[Limit]:
    """Return the limit on recording refusals, so that a flood of refused attempts makes one event."""
    return [Limit(("reported", way, _network_of(address)), 1)]


@transaction.atomic
def take(limits: Sequence[Limit]) -> list[int] | None:
    """Count an attempt before it is judged, so that many at once gain nothing, and return the ids of its rows.

    Return None if a limit is reached. That attempt is not counted, so trying on does not lengthen the pause.
    """
    hold_until_commit(Lock.SIGN_IN)
    SignInAttempt.objects.filter(time__lte=timezone.now() - timedelta(minutes=PAUSE_MINUTES)).delete()
    if any(SignInAttempt.objects.filter(key=limit.key).count() >= limit.most for limit in limits):
        return None
    return [row.pk for row in SignInAttempt.objects.bulk_create(SignInAttempt(key=limit.key) for limit in limits)]


def give_back(taken: Sequence[int]) -> None:
    """Remove the attempts of a sign-in that succeeded, which counts against no limit."""
    SignInAttempt.objects.filter(pk__in=taken).delete()


def _network_of(address: str) -> str:
    """Return the address to limit, which for IPv6 is the whole /64 that one client can choose from."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return address
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
    return address
