"""Webhooks. They tell of every site, and the worker calls their URLs, so all here is for admins of all sites."""

import base64
import secrets
from typing import Any
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from inventory import events
from inventory.base.errors import Conflict, NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Delivery, DeliveryState, Role, Topic, Webhook
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.webhooks import WebhookSerializer
from inventory.services.editing import Edit, require_free_name
from inventory.services.webhooks.payloads import TEST, Notice

SECRET_PREFIX = "whsec_"


def visible_webhooks(actor: Actor) -> QuerySet[Webhook]:
    actor.require(Role.ADMIN)
    return Webhook.objects.order_by("name")


def visible_deliveries(actor: Actor) -> QuerySet[Delivery]:
    actor.require(Role.ADMIN)
    return Delivery.objects.select_related("webhook").defer("body").order_by("-created_at")


def get_webhook(actor: Actor, name: str, *, lock: bool = False) -> Webhook:
    webhooks = visible_webhooks(actor)
    if found := (webhooks.select_for_update() if lock else webhooks).filter(name=name).first():
        return found
    raise NotFound(f"There is no webhook named {name}.")


def _receiver(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


@transaction.atomic
def create_webhook(actor: Actor, data: Any) -> Webhook:
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.WEBHOOKS)
    values = validate(WebhookSerializer, data)
    require_free_name(Webhook, values["name"])
    webhook = Webhook(topics=Topic.values, receiver=_receiver(values["url"]))
    for field, value in values.items():
        setattr(webhook, field, value)
    webhook.secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    webhook.save()
    events.record(actor, "created", webhook)
    return webhook


@transaction.atomic
def edit_webhook(actor: Actor, name: str, data: Any) -> Webhook:
    actor.require(Role.ADMIN)
    hold_until_commit(Lock.WEBHOOKS)
    webhook = get_webhook(actor, name, lock=True)
    values = validate(WebhookSerializer, data, webhook)
    require_free_name(Webhook, values.get("name"), webhook)
    edit = Edit(webhook)
    if "url" in values:
        # So that a URL that no key opens can be replaced.
        webhook.url, webhook.receiver = "", _receiver(values["url"])
    edit.assign(values)
    if "enabled" in edit.assigned:
        webhook.enabled_at = timezone.now()
    if edit.assigned:
        webhook.save()
        events.record(actor, "edited", webhook, edit.changes())
    return webhook


@transaction.atomic
def delete_webhook(actor: Actor, name: str) -> None:
    """Delete a webhook, with whatever is still queued for it."""
    webhook = get_webhook(actor, name, lock=True)
    events.record(actor, "deleted", webhook)
    webhook.delete()


def _enabled(actor: Actor, name: str) -> Webhook:
    webhook = get_webhook(actor, name, lock=True)
    if not webhook.enabled:
        raise Conflict(f"{webhook} is turned off, so nothing is sent to it. Turn it on first.", code="webhook_disabled")
    return webhook


@transaction.atomic
def send_test(actor: Actor, name: str) -> Delivery:
    """Queue a test message. A worker sends it, so that it tests the way that real messages take."""
    webhook = _enabled(actor, name)
    summary = f"A test of the webhook {webhook}, sent by {actor.name}."
    notice = Notice(TEST, (), summary, timezone.now(), "webhook", webhook.name, events.serialize(webhook))
    events.record(actor, "tested", webhook)
    return Delivery.objects.create(webhook=webhook, type=TEST, summary=summary, body=notice.body())


@transaction.atomic
def retry_failed(actor: Actor, name: str) -> int:
    """Queue again what was given up, under the same ids."""
    webhook = _enabled(actor, name)
    failed = webhook.deliveries.filter(state=DeliveryState.FAILED).exclude(type=TEST)
    if count := failed.update(state=DeliveryState.QUEUED, attempts=0, next_attempt_at=timezone.now(), finished_at=None):
        events.record(actor, "retried", webhook)
    return count
