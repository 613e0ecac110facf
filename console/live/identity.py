"""This module identifies the user at the other end of a websocket."""

import math
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.http import HttpRequest, parse_cookie
from django.http.request import split_domain_port, validate_host
from django.utils import timezone

from console.api.authentication import token_in
from inventory.policy.access import Actor


@dataclass(frozen=True)
class Visitor:
    actor: Actor
    # When the token or the session expires.
    until: datetime | None

    @property
    def seconds_left(self) -> float:
        return (self.until - timezone.now()).total_seconds() if self.until else math.inf

    def has_lost_a_role(self, before: "Visitor") -> bool:
        return not all(self.actor.may(role, site_id) for role, site_id in before.actor.grants)


def has_token(headers: dict[str, str]) -> bool:
    return headers.get("authorization", "").lower().startswith("bearer")


def visitor_of(headers: dict[str, str]) -> Visitor | None:
    if not has_token(headers):
        return _session_visitor(headers)
    token = token_in(headers["authorization"])
    return Visitor(Actor.for_user(token.user), token.expires_at) if token else None


def _session_visitor(headers: dict[str, str]) -> Visitor | None:
    key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
    user = auth.get_user(request)
    return Visitor(Actor.for_user(user), request.session.get_expiry_date()) if isinstance(user, User) else None


def is_from_another_site(headers: dict[str, str]) -> bool:
    """Return whether a page of another origin opened the socket. A browser sends our cookies even then."""
    origin, host = headers.get("origin"), headers.get("host", "")
    if origin is None or origin in settings.CSRF_TRUSTED_ORIGINS:
        return False
    try:
        same = urlsplit(origin).netloc == host
    except ValueError:
        return True
    return not (same and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS))
