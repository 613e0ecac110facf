"""Creates, edits and deletes the records of images, with their mirrors."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from inventory import events
from inventory.base.errors import Conflict, NotFound
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import OPEN_STATES, Image, Mirror, OperationState, Role, Rollout, Site, WaitsFor
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.images import ImageSerializer
from inventory.services.editing import Edit, require_free_name
from inventory.services.hosts.image_renames import follow_rename


def visible_images(actor: Actor) -> QuerySet[Image]:
    images = Image.objects.prefetch_related("mirrors__site").order_by("name")
    return images if actor.grants else images.none()


def get_image(actor: Actor, name: str) -> Image:
    if image := visible_images(actor).filter(name=name).first():
        return image
    raise NotFound(f"There is no image named {name}.")


@transaction.atomic
def create_image(actor: Actor, data: Any) -> Image:
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.IMAGES)
    values = validate(ImageSerializer, data)
    require_free_name(Image, values["name"])
    mirrors = values.pop("mirrors", {})
    image = Image.objects.create(**values)
    _set_mirrors(image, mirrors)
    events.record(actor, "created", image)
    return image


@transaction.atomic
def edit_image(actor: Actor, name: str, data: Any) -> Image:
    """Edit an image. No host is redeployed, and operations that were already accepted keep the image as it was."""
    get_image(actor, name)
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.IMAGES)
    image = get_image(actor, name)
    values = validate(ImageSerializer, data, image)
    require_free_name(Image, values.get("name"), image)
    edit = Edit(image)
    if "mirrors" in values:
        _set_mirrors(image, values.pop("mirrors"))
        image.refresh_from_db()
    edit.assign(values)
    if changes := edit.changes():
        image.save()
        events.record(actor, "edited", image, changes)
    if changes.keys() & {"checksum", "format", "url"}:
        _pause_rollouts_of(actor, name)
    if image.name != name:
        follow_rename(actor, name, image.name)
    return image


def _pause_rollouts_of(actor: Actor, name: str) -> None:
    """Pause the rollouts that are writing this image, since their canaries no longer prove it.

    One that already waits for a person keeps its cause, and its note tells them.
    """
    warning = f"{actor.name} changed its image, so the hosts that are left may get another system."
    begun = Rollout.objects.filter(state__in=[OperationState.RUNNING, OperationState.WAITING], ending="")
    for rollout in begun.filter(params__image=name).order_by("pk").select_for_update(no_key=True):
        if rollout.state == OperationState.RUNNING:
            rollout.state, rollout.waits_for, rollout.note = OperationState.WAITING, WaitsFor.PAUSED, warning
            rollout.revision += 1
            rollout.save()
            events.record(actor, "paused", rollout)
            notify(Channel.OPERATIONS)
        elif warning not in rollout.note:
            rollout.note += f" {warning}"
            rollout.save(update_fields=["note"])
            events.record(actor, "updated", rollout)


def _set_mirrors(image: Image, mirrors: dict[Site, str]) -> None:
    Mirror.objects.filter(image=image).delete()
    Mirror.objects.bulk_create(Mirror(image=image, site=site, url=url) for site, url in mirrors.items())


@transaction.atomic
def delete_image(actor: Actor, name: str) -> None:
    get_image(actor, name)
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.DISCOVERY_RULES)
    hold_until_commit(Lock.IMAGES)
    image = get_image(actor, name)
    if refused := deletion_refusal(image):
        raise refused
    events.record(actor, "deleted", image)
    image.delete()


def deletion_refusal(image: Image) -> Conflict | None:
    if rule := image.discovery_rules.first():
        return Conflict(f"Discovery rule {rule} provisions {image}. Change the rule first.", code="in_use")
    if cluster := image.clusters.first():
        return Conflict(f"Cluster {cluster} gives its machines {image}. Give it another first.", code="in_use")
    if rollout := Rollout.objects.filter(state__in=OPEN_STATES, params__image=image.name).first():
        return Conflict(f"Rollout {rollout.pk} is writing {image}. Wait for it, or cancel it.", code="in_use")
    return None
