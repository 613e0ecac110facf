"""Workers' heartbeats, and webhooks with their deliveries."""

import uuid

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed


class Heartbeat(models.Model):
    """One worker process, as it last reported."""

    id = models.UUIDField(primary_key=True)
    name = models.CharField(max_length=255)
    # By the database's clock, which all machines share.
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Topic(models.TextChoices):
    FAILURES = "failures"
    OUTAGES = "outages"
    FAILOVERS = "failovers"


class Webhook(models.Model):
    """A receiver that is told of failures, outages and failovers."""

    name = models.CharField(max_length=63, unique=True)
    # Many receivers take their URL's path as a password.
    url_sealed = models.TextField()
    url = Sealed[str](str)
    # The URL's scheme, host and port, which may be shown.
    receiver = models.TextField()
    secret_sealed = models.TextField()
    secret = Sealed[str](str)
    topics = ArrayField(models.CharField(max_length=20, choices=Topic))
    enabled = models.BooleanField(default=True)
    # It is told of nothing older.
    enabled_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class DeliveryState(models.TextChoices):
    QUEUED = "queued"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


class Delivery(models.Model):
    """One message for one webhook. Every attempt has the same id and body."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    type = models.CharField(max_length=50)
    summary = models.TextField()
    body = models.TextField()
    state = models.CharField(max_length=20, choices=DeliveryState, default=DeliveryState.QUEUED)
    attempts = models.PositiveIntegerField(default=0)
    # During an attempt: when another worker may take it over.
    next_attempt_at = models.DateTimeField(null=True, default=timezone.now)
    detail = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["next_attempt_at"], condition=models.Q(state="queued"), name="delivery_due"),
            models.Index(fields=["-created_at"], name="delivery_by_age"),
        ]

    def __str__(self) -> str:
        return f"{self.type} {self.id}"


class WebhookCursor(models.Model):
    """One row: how far the event log has been turned into deliveries."""

    seq = models.BigIntegerField(default=0)
    # What was down at that point, as "object/name". Only those can be back.
    down = models.JSONField(default=list)

    def __str__(self) -> str:
        return f"webhooks at {self.seq}"
