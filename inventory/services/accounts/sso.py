"""Users whom an OpenID Connect provider vouches for, and the grants that their groups give them."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from inventory import events
from inventory.base.errors import Forbidden
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Grant, Identity, Site
from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from inventory.services.editing import Edit

logger = logging.getLogger(__name__)

PROVIDER = replace(SYSTEM, name="(single sign-on)")

# A role and a site's name; no site means all sites.
Granted = set[tuple[str, str | None]]


def known_user(issuer: str, subject: str) -> User | None:
    return User.objects.filter(identity__issuer=issuer, identity__subject=subject).first()


def admit(issuer: str, subject: str, name: str, groups: Iterable[str]) -> User:
    """Return the user, with the grants of these groups and no others. A refusal still removes those no longer held."""
    with transaction.atomic():
        hold_until_commit(Lock.ACCOUNTS)
        granted, user = _granted_to(groups), known_user(issuer, subject)
        if user:
            _replace_grants(user, granted)
        elif granted:
            user = _create(issuer, subject, name, granted)
    if not user or not granted:
        raise Forbidden(
            "None of your groups gives a role in Ironyard. Ask an administrator to add you to one.", code="no_role"
        )
    if not user.is_active:
        raise Forbidden("Your user is turned off. Ask an administrator.", code="inactive")
    return user


def _granted_to(groups: Iterable[str]) -> Granted:
    granted: Granted = {grant for group in groups for grant in settings.OIDC["grants"].get(group, ())}
    unknown = {site for _, site in granted if site} - set(Site.objects.values_list("name", flat=True))
    if unknown:
        logger.warning("IRONYARD_OIDC_GRANTS names sites that do not exist: %s", ", ".join(sorted(unknown)))
    return {(role, site) for role, site in granted if site not in unknown}


def _create(issuer: str, subject: str, name: str, granted: Granted) -> User:
    username = re.sub(r"[^\w.@+-]", "-", name, flags=re.ASCII).strip(".")[:150] or "-"
    # `ironyard up` makes its token and its link for whoever has the administrator's name.
    if username.lower() == user_accounts.ADMINISTRATOR or User.objects.filter(username__iexact=username).exists():
        raise Forbidden(
            f"The name {username} belongs to another user of Ironyard. Ask an administrator to rename that user, "
            "or to change your name at the provider.",
            code="name_taken",
        )
    grants = [{"role": role, "site": site} for role, site in sorted(granted, key=str)]
    user = user_accounts.create_user(PROVIDER, {"username": username, "grants": grants})
    Identity.objects.create(user=user, issuer=issuer, subject=subject)
    return user


def _replace_grants(user: User, granted: Granted) -> None:
    """Replace the user's grants, even the last admin's. The provider decides, and `ironyard sign-in` remains."""
    if set(user.grants.values_list("role", "site__name")) == granted:
        return
    edit, sites = Edit(user), Site.objects.in_bulk(field_name="name")
    user.grants.all().delete()
    Grant.objects.bulk_create(
        Grant(user=user, role=role, site=sites[site] if site else None) for role, site in sorted(granted, key=str)
    )
    events.record(PROVIDER, "edited", user, edit.changes())
