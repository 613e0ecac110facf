"""Creates, edits and deletes profiles. Nothing here touches a machine."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from inventory import events
from inventory.base.errors import Conflict, NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Profile, Role
from inventory.models.profiles import PARTS
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.profiles import ProfileSerializer
from inventory.services.editing import Edit, require_free_name
from inventory.services.hosts.readings import compare_all_with


def visible_profiles(actor: Actor) -> QuerySet[Profile]:
    profiles = Profile.objects.order_by("name")
    return profiles if actor.grants else profiles.none()


def get_profile(actor: Actor, name: str) -> Profile:
    if profile := visible_profiles(actor).filter(name=name).first():
        return profile
    raise NotFound(f"There is no profile named {name}.")


@transaction.atomic
def create_profile(actor: Actor, data: Any) -> Profile:
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.PROFILES)
    values = validate(ProfileSerializer, data)
    require_free_name(Profile, values["name"])
    profile = Profile.objects.create(**values)
    compare_all_with(profile)
    events.record(actor, "created", profile)
    return profile


@transaction.atomic
def edit_profile(actor: Actor, name: str, data: Any) -> Profile:
    """Edit a profile. Each part that is given replaces the old one, and accepted operations keep what they had."""
    get_profile(actor, name)
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.PROFILES)
    profile = get_profile(actor, name)
    values = validate(ProfileSerializer, data, profile)
    require_free_name(Profile, values.get("name"), profile)
    edit = Edit(profile)
    edit.assign(values)
    if changes := edit.changes():
        profile.save()
        if changes.keys() & {*PARTS}:
            compare_all_with(profile)
        events.record(actor, "edited", profile, changes)
    return profile


@transaction.atomic
def delete_profile(actor: Actor, name: str) -> None:
    get_profile(actor, name)
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.HOSTS)
    hold_until_commit(Lock.PROFILES)
    profile = get_profile(actor, name)
    if refused := deletion_refusal(profile):
        raise refused
    events.record(actor, "deleted", profile)
    profile.delete()


def deletion_refusal(profile: Profile) -> Conflict | None:
    if count := profile.naming_hosts.count():
        first = profile.naming_hosts.order_by("name")[0]
        hosts = f"Host {first} names" if count == 1 else f"{first} and {count - 1:,} more hosts name"
        return Conflict(f"{hosts} {profile}. Give {'it' if count == 1 else 'them'} another, or none.", code="in_use")
    return None
