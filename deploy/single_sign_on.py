"""Read and check the IRONYARD_OIDC_* variables."""

import json
from typing import Any
from urllib.parse import urlsplit

from deploy import environment
from deploy.errors import SetupError

_ROLES = ("viewer", "operator", "admin")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def provider() -> dict[str, Any]:
    """Return the OpenID Connect provider's settings, or an empty dictionary if single sign-on is off."""
    issuer, client_id = environment.text("OIDC_ISSUER"), environment.text("OIDC_CLIENT_ID")
    if not issuer and not client_id:
        return {}
    if not _is_safe(issuer):
        raise SetupError(
            "Set IRONYARD_OIDC_ISSUER to the provider's issuer URL. It needs https://, unless on loopback."
        )
    if not client_id:
        raise SetupError("IRONYARD_OIDC_CLIENT_ID is not set. Set it to the id that the provider gave Ironyard.")
    return {
        "issuer": issuer,
        "client_id": client_id,
        "client_secret": environment.text("OIDC_CLIENT_SECRET"),
        "ca_file": environment.text("OIDC_CA_FILE"),
        # Without `openid` there would be no ID token, and no nonce.
        "scopes": list(dict.fromkeys(["openid", *(environment.words("OIDC_SCOPES") or ["profile", "email"])])),
        "name_claim": environment.text("OIDC_NAME_CLAIM", "preferred_username"),
        "groups_claim": environment.text("OIDC_GROUPS_CLAIM", "groups"),
        "grants": _grants(environment.text("OIDC_GRANTS")),
        "session_hours": environment.number("OIDC_SESSION_HOURS", 8),
        "token_days": environment.number("OIDC_TOKEN_DAYS", 30),
    }


def _is_safe(issuer: str) -> bool:
    try:
        url = urlsplit(issuer)
    except ValueError:
        return False
    return bool(url.hostname) and (url.scheme == "https" or (url.scheme == "http" and url.hostname in _LOOPBACK))


def _grants(text: str) -> dict[str, list[tuple[str, str | None]]]:
    """Parse IRONYARD_OIDC_GRANTS into each group's roles, with their sites."""
    try:
        groups = json.loads(text)
    except ValueError:
        groups = None
    if not isinstance(groups, dict) or not groups:
        example = '{"metal-admins": "admin", "ams-ops": ["operator:ams", "viewer"]}'
        raise SetupError(f"IRONYARD_OIDC_GRANTS must be a JSON object of groups and their roles, such as {example}.")
    return {
        group: [_grant(group, each) for each in (given if isinstance(given, list) else [given])]
        for group, given in groups.items()
    }


def _grant(group: str, given: object) -> tuple[str, str | None]:
    role, colon, site = str(given).partition(":")
    # A site that was left out by mistake must not become all sites.
    if role not in _ROLES or (colon and not site):
        raise SetupError(
            f"IRONYARD_OIDC_GRANTS gives {group} {given!r}. Write ROLE or ROLE:SITE, with one of: {', '.join(_ROLES)}."
        )
    return role, site or None
