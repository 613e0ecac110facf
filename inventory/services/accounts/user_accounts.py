"""Users, their grants, API tokens and one-time sign-in links."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from inventory import events
from inventory.base.errors import Conflict, InvalidInput, NotFound
from inventory.base.joined_rows import JoinedRows
from inventory.base.locks import Lock, hold_until_commit
from inventory.base.prepared import look_up
from inventory.models import Grant, Role, SignInCode, Token
from inventory.policy.access import SYSTEM, Actor
from inventory.serializers.accounts import TokenSerializer, UserSerializer
from inventory.serializers.base import validate
from inventory.services.editing import Edit

ADMINISTRATOR = "admin"
# A name in an address may start with this, since clients drop the path segments "." and "..". No name holds it.
NAME_ESCAPE = "~"
INSTALLATION_TOKEN = "installation"
SIGN_IN_LIFETIME = timedelta(hours=24)
# A busy token would otherwise cost a write for each request.
LAST_USE_PRECISION = timedelta(minutes=1)


def _digest(secret: str) -> str:
    # These secrets are 256 random bits, so a slow or salted hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def visible_users(actor: Actor) -> QuerySet[User]:
    users = User.objects.select_related("identity").prefetch_related("grants__site").order_by("username")
    return users if actor.may(Role.ADMIN) else users.filter(pk=actor.user_id or 0)


def get_user(actor: Actor, username: str) -> User:
    if user := visible_users(actor).filter(username=username.removeprefix(NAME_ESCAPE)).first():
        return user
    raise NotFound(f"There is no user named {username}.")


@transaction.atomic
def create_user(actor: Actor, data: Any) -> User:
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.ACCOUNTS)
    values = validate(UserSerializer, data)
    _require_free_name(values["username"])
    user = User.objects.create_user(values["username"], password=values.get("password") or None)
    Grant.objects.bulk_create(Grant(user=user, **grant) for grant in values.get("grants", []))
    events.record(actor, "created", user)
    return user


@transaction.atomic
def edit_user(actor: Actor, username: str, data: Any) -> User:
    """Edit a user. Anyone may set their own password, and the rest needs an admin of all sites."""
    get_user(actor, username)
    if isinstance(data, dict) and data.keys() - {"password", "is_superuser"}:
        actor.require(Role.ADMIN)
    hold_until_commit(Lock.ACCOUNTS)
    user = get_user(actor, username)
    values = validate(UserSerializer, data, user)
    if set(values) - {"password"}:
        actor.require(Role.ADMIN)
    if values.get("username", user.username) != user.username:
        _require_free_name(values["username"], user)
    edit = Edit(user)
    if "grants" in values:
        Grant.objects.filter(user=user).delete()
        Grant.objects.bulk_create(Grant(user=user, **grant) for grant in values.pop("grants"))
        user.refresh_from_db()
        _require_an_administrator()
    if "password" in values:
        user.set_password(values.pop("password") or None)
        edit.assigned.add("password")
    edit.assign(values)
    if changes := edit.changes():
        user.save()
        events.record(actor, "edited", user, changes)
    return user


@transaction.atomic
def delete_user(actor: Actor, username: str) -> None:
    get_user(actor, username)
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.ACCOUNTS)
    user = get_user(actor, username)
    events.record(actor, "deleted", user)
    user.delete()
    _require_an_administrator()


def _require_free_name(username: str, user: User | None = None) -> None:
    if holder := User.objects.filter(username__iexact=username).exclude(pk=user.pk if user else 0).first():
        raise InvalidInput({"username": [f"{holder} exists already. Choose another name."]}, code="duplicate")


def _administrators() -> QuerySet[User]:
    return User.objects.filter(Q(is_superuser=True) | Q(grants__role=Role.ADMIN, grants__site=None)).order_by("pk")


def _require_an_administrator() -> None:
    if not _administrators().exists():
        raise Conflict("This is the last admin of all sites. Make another first.", code="last_admin")


def visible_tokens(actor: Actor) -> QuerySet[Token]:
    return Token.objects.filter(user__in=visible_users(actor)).select_related("user").order_by("-created_at")


def get_token(actor: Actor, token_id: UUID | str) -> Token:
    if token := visible_tokens(actor).filter(pk=token_id).first():
        return token
    raise NotFound(f"There is no token with the id {token_id}.")


@transaction.atomic
def create_token(actor: Actor, data: Any, *, by: Token | None = None, key: str = "") -> tuple[Token, str]:
    """Create a token and return it with its secret, which is never available again. `by` is the token that asks."""
    if isinstance(data, dict) and data.get("user") not in (None, actor.name):
        # Before the name is looked up, which would tell who is a user.
        actor.require(Role.ADMIN)
    values = validate(TokenSerializer, data)
    user = values.get("user") or get_user(actor, actor.name)
    if user.pk != actor.user_id:
        actor.require(Role.ADMIN)
    if key:
        hold_until_commit(Lock.IDEMPOTENCY_KEY, key)
        if earlier := Token.objects.filter(user=user, idempotency_key=key).first():
            detail = f"This form has made the token {earlier} already, and a token is shown only once."
            raise Conflict(f"{detail} If you did not copy it, revoke it and create another.", code="key_reused")
    secret = f"iy_{secrets.token_urlsafe(32)}"
    token = Token(user=user, name=values["name"], digest=_digest(secret), read_only=values.get("read_only", False))
    token.expires_at = _expiry(values.get("expires_at"), user, by)
    token.idempotency_key = key
    token.save()
    events.record(actor, "created", token)
    return token, secret


def longest_token_life(user: User) -> timedelta | None:
    """Return how long the user's tokens may last, or None. A provider does not say when it has removed someone."""
    return timedelta(days=settings.OIDC.get("token_days", 1)) if hasattr(user, "identity") else None


def _expiry(wanted: datetime | None, user: User, by: Token | None) -> datetime | None:
    bounds = []
    if life := longest_token_life(user):
        bounds.append((timezone.now() + life, f"{user} signs in by single sign-on"))
    if by and by.expires_at:
        bounds.append((by.expires_at, "the token that asks for it expires"))
    if not bounds:
        return wanted
    latest, cause = min(bounds)
    if wanted and wanted > latest:
        raise InvalidInput({"expires_at": [f"Give {latest:%Y-%m-%d %H:%M} UTC or earlier, since {cause}."]})
    return wanted or latest


@transaction.atomic
def delete_token(actor: Actor, token_id: UUID | str) -> None:
    token = get_token(actor, token_id)
    events.record(actor, "deleted", token)
    token.delete()


_TOKEN = JoinedRows(
    "token",
    "FROM inventory_token AS token JOIN auth_user AS account ON account.id = token.user_id "
    "WHERE token.digest = $1 AND account.is_active",
    token=Token,
    account=User,
)


def valid_token(secret: str) -> Token | None:
    found = _TOKEN.instances(*look_up(_digest(secret), _TOKEN.lookup))
    token: Token | None = next(iter(found["token"].values()), None)
    if token is None or token.expired:
        return None
    token.user = found["account"][token.user_id]
    return token


def user_with_token(secret: str) -> User | None:
    token = valid_token(secret)
    return token.user if token else None


def note_use(token: Token) -> None:
    now = timezone.now()
    if token.last_used_at is None or token.last_used_at <= now - LAST_USE_PRECISION:
        # Of many requests at once, one writes.
        Token.objects.filter(pk=token.pk, last_used_at=token.last_used_at).update(last_used_at=now)


@transaction.atomic
def ensure_administrator(*, local: bool = False) -> User:
    """Returns `admin`, or else the oldest admin of all sites, a local one first. With neither, it creates `admin`."""
    hold_until_commit(Lock.ACCOUNTS)
    others = _administrators().filter(is_active=True)
    found = User.objects.filter(username=ADMINISTRATOR).first() or others.filter(identity=None).first()
    found = found or (None if local else others.first())
    if not found and (namesake := User.objects.filter(username__iexact=ADMINISTRATOR).first()):
        raise Conflict(f"No local admin is left, and {namesake} holds the name. Rename that user.", code="duplicate")
    return found or create_user(SYSTEM, {"username": ADMINISTRATOR, "grants": [{"role": Role.ADMIN, "site": None}]})


def installation_token(previous: str | None) -> str:
    """Return the administrator's token that `ironyard up` publishes, which is the previous one while that is valid."""
    administrator = ensure_administrator()
    if previous and user_with_token(previous) == administrator:
        return previous
    return create_token(SYSTEM, {"user": administrator.username, "name": INSTALLATION_TOKEN})[1]


@transaction.atomic
def issue_sign_in_code(actor: Actor, username: str) -> str:
    actor.require(Role.ADMIN)
    user, code, now = get_user(actor, username), secrets.token_urlsafe(32), timezone.now()
    if hasattr(user, "identity"):
        raise Conflict(f"{user} signs in by single sign-on. Ask for a local user's link.", code="single_sign_on")
    SignInCode.objects.filter(expires_at__lte=now).delete()
    SignInCode.objects.create(user=user, digest=_digest(code), expires_at=now + SIGN_IN_LIFETIME)
    events.record(actor, "sign_in_link_issued", user)
    return code


@transaction.atomic
def redeem_sign_in_code(code: str) -> User | None:
    valid = SignInCode.objects.select_for_update().filter(digest=_digest(code), expires_at__gt=timezone.now()).first()
    if valid is None:
        return None
    valid.delete()
    return valid.user if valid.user.is_active else None
