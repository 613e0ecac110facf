"""This module finds the webhooks whose receivers are not taking their messages."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, Min, OuterRef, Q
from django.urls import reverse
from django.utils import timezone

from console.queries.concern import Concern, Link
from inventory.models import Delivery, DeliveryState, Role
from inventory.policy.access import Actor
from inventory.services.webhooks.payloads import TEST

# A receiver that only restarts is no concern.
WARN_AFTER = timedelta(minutes=5)


class Failure(NamedTuple):
    since: datetime
    cause: str


def webhook_failures() -> dict[str, Failure]:
    """Return each failing webhook by its name. After a failed delivery, a webhook is failing until another succeeds."""
    got_through = Delivery.objects.filter(
        webhook=OuterRef("webhook"), state=DeliveryState.SUCCEEDED, finished_at__gt=OuterRef("finished_at")
    )
    undelivered = Q(state=DeliveryState.QUEUED) | Q(~Exists(got_through), state=DeliveryState.FAILED)
    failed = Delivery.objects.filter(undelivered, webhook__enabled=True).exclude(detail="").exclude(type=TEST)
    latest = failed.order_by("webhook__name", "-created_at").distinct("webhook__name")
    if not (causes := dict(latest.values_list("webhook__name", "detail"))):
        return {}
    oldest = failed.values_list("webhook__name").annotate(Min("created_at"))
    return {name: Failure(since, causes[name]) for name, since in oldest if name in causes}


def webhook_concerns(actor: Actor) -> Iterator[Concern]:
    for name, (since, cause) in sorted(webhook_failures().items()) if actor.may(Role.ADMIN) else ():
        if since <= timezone.now() - WARN_AFTER:
            title, remedy = f"Webhook {name} is failing", Link("See the webhook", reverse("webhooks"))
            detail = f"Its receiver is missing messages. {cause}"
            yield Concern(f"webhook-{name}", "warning", "bell-alert", title, detail, remedy, since, "first missed")
