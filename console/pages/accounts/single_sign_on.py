"""These views sign people in through OpenID Connect. Authlib checks the state, PKCE, the nonce and the ID token."""

import logging
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET
from joserfc.errors import JoseError
from requests import RequestException

from console import sessions
from console.problems import Problem
from inventory.base.errors import Forbidden, NotFound
from inventory.services.accounts import sso

logger = logging.getLogger(__name__)

WAY = "single_sign_on"
TIMEOUT_SECONDS = 10
# To get through the provider's pages.
SIGN_IN_SECONDS = 15 * 60
_NEXT = "after_single_sign_on"

_NO_ANSWER = Problem(
    502,
    "provider_unavailable",
    "The identity provider gave no usable answer. Try again, or sign in with a password or a link. "
    "The web server's log has the cause.",
)
_NOT_CONFIRMED = Problem(
    400,
    "not_confirmed",
    "The identity provider did not confirm this sign-in, or it took too long. Start again at the sign-in page. "
    "The web server's log has the cause.",
)
# Authlib raises the last three for a discovery document or a token that lacks a part.
_FAILURES = (RequestException, OSError, AuthlibBaseError, JoseError, KeyError, ValueError, RuntimeError)


def _provider() -> Any:
    """Build the provider's client anew for each sign-in, so that new keys and endpoints need no restart."""
    if not (oidc := settings.OIDC):
        raise NotFound("Single sign-on is not set up. Sign in with a password or a link.")
    options = {"scope": " ".join(oidc["scopes"]), "code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS}
    return OAuth().register(
        "provider",
        issuer=oidc["issuer"],
        client_id=oidc["client_id"],
        client_secret=oidc["client_secret"] or None,
        server_metadata_url=f"{oidc['issuer'].rstrip('/')}/.well-known/openid-configuration",
        client_kwargs=options | ({"verify": oidc["ca_file"]} if oidc["ca_file"] else {}),
    )


@login_not_required
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    try:
        response = _provider().authorize_redirect(request, settings.PUBLIC_URL + reverse("sso-callback"))
    except _FAILURES as error:
        logger.warning("Single sign-on could not start: %r", error)
        return _NO_ANSWER.as_page()
    wanted = request.GET.get("next", "")
    request.session[_NEXT] = wanted if wanted.startswith("/") and url_has_allowed_host_and_scheme(wanted, None) else "/"
    if not request.user.is_authenticated:
        request.session.set_expiry(SIGN_IN_SECONDS)
    return response


@login_not_required
@require_GET
def finish(request: HttpRequest) -> HttpResponse:
    oidc = settings.OIDC
    try:
        claims = _claims(request)
    except _FAILURES as error:
        logger.warning("Single sign-on failed: %r", error)
        return _refuse(request, _NO_ANSWER if isinstance(error, OSError) else _NOT_CONFIRMED)
    subject = str(claims["sub"])
    name = _claim(claims, oidc["name_claim"]) or claims.get("email") or subject
    try:
        user = sso.admit(oidc["issuer"], subject, str(name), _groups(claims))
    except Forbidden as refused:
        problem = Problem(403, refused.code, refused.detail)
        return _refuse(request, problem, sso.known_user(oidc["issuer"], subject))
    wanted = request.session.pop(_NEXT, "/")
    sessions.begin(request, user, WAY, timedelta(hours=oidc["session_hours"]))
    return redirect(wanted)


def _refuse(request: HttpRequest, problem: Problem, user: User | None = None) -> HttpResponse:
    return (problem if sessions.count_failure(request, WAY, problem.code, user) else sessions.TOO_MANY).as_page()


def _claims(request: HttpRequest) -> dict[str, Any]:
    provider = _provider()
    token = provider.authorize_access_token(request)
    # Authlib puts the checked ID token's claims under `userinfo`.
    if "id_token" not in token or not 0 < len(str(token["userinfo"]["sub"])) <= 255:
        raise ValueError("The provider sent no ID token with a subject.")
    claims = dict(token["userinfo"])
    if _claim(claims, settings.OIDC["groups_claim"]) is None and "userinfo_endpoint" in provider.server_metadata:
        return dict(provider.userinfo(token=token)) | claims
    return claims


def _claim(claims: Any, name: str) -> Any:
    """Return the named claim. If there is none, read the name as a dotted path, such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    for part in name.split("."):
        claims = claims.get(part) if isinstance(claims, Mapping) else None
    return claims


def _groups(claims: dict[str, Any]) -> list[str]:
    given = _claim(claims, settings.OIDC["groups_claim"])
    return [group for group in (given if isinstance(given, list) else [given]) if isinstance(group, str)]
