"""Creates, edits and deletes NetBox sources. The worker calls their URLs, so only a site's admins write them."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from inventory import events
from inventory.base.errors import NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import NetBoxSource, Role
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.netbox import NetBoxSourceSerializer
from inventory.services.editing import Edit, require_free_name
from inventory.services.netbox.syncs import fail_open_syncs


def visible_sources(actor: Actor) -> QuerySet[NetBoxSource]:
    return actor.visible(NetBoxSource.objects.select_related("site").order_by("name"))


def get_source(actor: Actor, name: str) -> NetBoxSource:
    if source := visible_sources(actor).filter(name=name).first():
        return source
    raise NotFound(f"There is no NetBox source named {name}.")


@transaction.atomic
def create_source(actor: Actor, data: Any) -> NetBoxSource:
    actor.require_for_body(Role.ADMIN, data)
    hold_until_commit(Lock.NETBOX)
    values = validate(NetBoxSourceSerializer, data)
    actor.require(Role.ADMIN, values["site"])
    require_free_name(NetBoxSource, values["name"])
    source = NetBoxSource()
    for field, value in values.items():
        setattr(source, field, value)
    source.save()
    events.record(actor, "created", source)
    return source


def _locked(actor: Actor, name: str) -> NetBoxSource:
    actor.require(Role.ADMIN, get_source(actor, name).site)
    hold_until_commit(Lock.NETBOX)
    source = get_source(actor, name)
    actor.require(Role.ADMIN, source.site)
    return source


@transaction.atomic
def edit_source(actor: Actor, name: str, data: Any) -> NetBoxSource:
    """Edit a source. A sync that is under way fails, since it has read by the old settings."""
    source = _locked(actor, name)
    values = validate(NetBoxSourceSerializer, data, source)
    require_free_name(NetBoxSource, values.get("name"), source)
    edit = Edit(source)
    for secret in filter(values.get, ("token", "bmc_password")):
        # So that a secret that no key opens can be replaced.
        setattr(source, secret, "")
    edit.assign(values)
    if edit.assigned & {"url", "filter", "bmc_address"}:
        source.synced_at = None
    if "url" in edit.assigned:
        # In another NetBox, the same ids are other devices.
        source.links.all().delete()
    if edit.assigned:
        source.save()
        fail_open_syncs(source.syncs.all(), "source_changed", "The source was edited meanwhile. Sync it again.")
        events.record(actor, "edited", source, edit.changes())
    return source


@transaction.atomic
def delete_source(actor: Actor, name: str) -> None:
    """Delete a source and its syncs. Its hosts stay."""
    source = _locked(actor, name)
    events.record(actor, "deleted", source)
    source.delete()
