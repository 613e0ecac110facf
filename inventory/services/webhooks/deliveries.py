"""The webhooks' queue: filled from the event log, and worked off by any number of workers."""

import uuid
from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import Min, QuerySet
from django.utils import timezone

from inventory import events
from inventory.base.connections import isolated
from inventory.models import Delivery, DeliveryState, Event, Webhook, WebhookCursor
from inventory.services.webhooks.payloads import OF_INTEREST, TEST, Notice, notice_of

# The pause after each failed attempt. After the last, about a day in all, the delivery is given up.
RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600, 7200, 18_000, 54_000)
# Far longer than an attempt may take.
LEASE = timedelta(seconds=60)
KEPT_FOR = timedelta(days=30)
EVENTS_AT_ONCE = 5000
_IDS = uuid.UUID("0b0c5f6e-8d0e-4b53-9a55-0f3c1d7a6e21")


def queue_notices() -> bool:
    """Queue the deliveries of new events, in one commit with the cursor. Return True if more events wait."""
    _, last = events.kept_range()
    if WebhookCursor.objects.get_or_create(pk=1)[0].seq >= last:
        return False
    with transaction.atomic():
        cursor = WebhookCursor.objects.select_for_update(skip_locked=True).filter(seq__lt=last).first()
        if cursor is None:
            return False
        # Retention and restores leave gaps in the numbers.
        following = Event.objects.filter(seq__gt=cursor.seq).aggregate(first=Min("seq"))["first"]
        until, down = min(last, following + EVENTS_AT_ONCE), set(cursor.down)
        notices = []
        for event in Event.objects.filter(OF_INTEREST, seq__gt=cursor.seq, seq__lte=until).order_by("seq"):
            with isolated(f"The notice of event {event.seq}"):
                if notice := notice_of(event, down):
                    notices.append((event, notice))
        # Locked, so that none is deleted before its deliveries are committed.
        webhooks = Webhook.objects.select_for_update(no_key=True).filter(enabled=True).order_by("pk") if notices else []
        deliveries = [
            _delivery(webhook, event, notice)
            for webhook in webhooks
            for event, notice in notices
            if event.time >= webhook.enabled_at and set(notice.topics) & set(webhook.topics)
        ]
        Delivery.objects.bulk_create(deliveries, batch_size=200, ignore_conflicts=True)
        cursor.seq, cursor.down = until, sorted(down)
        cursor.save()
    return until < last


def _delivery(webhook: Webhook, event: Event, notice: Notice) -> Delivery:
    # Derived, so that an event that is read again after a restore keeps its id.
    derived = uuid.uuid5(_IDS, f"{webhook.pk}/{event.pk}/{event.time.isoformat()}")
    return Delivery(id=derived, webhook=webhook, type=notice.type, summary=notice.summary, body=notice.body())


def backlog() -> QuerySet[Delivery]:
    return Delivery.objects.filter(state=DeliveryState.QUEUED, webhook__enabled=True)


def webhooks_with_work() -> Collection[int]:
    return set(backlog().filter(next_attempt_at__lte=timezone.now()).values_list("webhook", flat=True).distinct())


@transaction.atomic
def claim(webhook_id: int) -> Delivery | None:
    """Lease the delivery that has been due longest. If its worker dies, it is due again when the lease ends."""
    due = backlog().filter(webhook=webhook_id, next_attempt_at__lte=timezone.now()).select_related("webhook")
    delivery = due.select_for_update(skip_locked=True, of=["self"]).order_by("next_attempt_at").first()
    if delivery:
        delivery.attempts += 1
        delivery.next_attempt_at = timezone.now() + LEASE
        delivery.save(update_fields=["attempts", "next_attempt_at"])
    return delivery


def record_attempt(claimed: Delivery, succeeded: bool, detail: str) -> None:
    now, row = timezone.now(), Delivery.objects.filter(pk=claimed.pk)
    if succeeded:
        row.update(state=DeliveryState.SUCCEEDED, detail=detail, next_attempt_at=None, finished_at=now)
        return
    # Unless another worker has taken it over meanwhile.
    row = row.filter(state=DeliveryState.QUEUED, attempts=claimed.attempts)
    if claimed.type == TEST or claimed.attempts > len(RETRY_SECONDS):
        row.update(state=DeliveryState.FAILED, detail=detail, next_attempt_at=None, finished_at=now)
    else:
        row.update(detail=detail, next_attempt_at=now + timedelta(seconds=RETRY_SECONDS[claimed.attempts - 1]))


def drop_old() -> None:
    Delivery.objects.filter(finished_at__lt=timezone.now() - KEPT_FOR).delete()
