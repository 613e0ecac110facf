"""Who is at the other end of a websocket."""

from importlib import import_module
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.http import HttpRequest, parse_cookie
from django.http.request import split_domain_port, validate_host

from console.api.authentication import user_with_header
from inventory.access import Actor


def has_token(headers: dict[str, str]) -> bool:
    return headers.get("authorization", "").lower().startswith("bearer")


def actor_of(headers: dict[str, str]) -> Actor | None:
    user = user_with_header(headers["authorization"]) if has_token(headers) else _session_user(headers)
    return Actor.for_user(user) if user else None


def _session_user(headers: dict[str, str]) -> User | None:
    key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
    user = auth.get_user(request)
    return user if isinstance(user, User) else None


def is_from_another_site(headers: dict[str, str]) -> bool:
    """A browser sends its cookies along whichever page opens the socket, but always names that page's origin."""
    origin, host = headers.get("origin"), headers.get("host", "")
    if origin is None or origin in settings.CSRF_TRUSTED_ORIGINS:
        return False
    try:
        same = urlsplit(origin).netloc == host
    except ValueError:
        return True
    return not (same and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS))
