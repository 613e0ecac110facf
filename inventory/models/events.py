"""The event log's table."""

from django.contrib.postgres.fields import ArrayField
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone


class Event(models.Model):
    """One change: a message to live clients and a line of the audit log."""

    # Null until a reader numbers it, after its commit, so that no number appears behind a client's cursor.
    seq = models.BigIntegerField(null=True, unique=True)
    time = models.DateTimeField(default=timezone.now)
    actor = models.CharField(max_length=150)
    type = models.CharField(max_length=50)
    object = models.CharField(max_length=30)
    object_id = models.CharField(max_length=255)
    # Not a foreign key: an event outlives its site.
    site_id = models.BigIntegerField(null=True)
    # Where it spans sites: those that a reader needs, all of them, to see it. For a host, to see its cluster's name.
    site_ids = ArrayField(models.BigIntegerField(), default=list)
    data = models.JSONField(encoder=DjangoJSONEncoder)
    # For an edit: field, then its value before and after.
    changes = models.JSONField(encoder=DjangoJSONEncoder, default=dict)
    reason = models.TextField(blank=True, default="", db_default="")
    # Empty for what no HTTP request caused.
    request_id = models.TextField(blank=True, default="", db_default="")
    # The API token of that request. It is not a foreign key, since an event outlives its token.
    token_id = models.UUIDField(null=True)
    token_name = models.TextField(blank=True, default="", db_default="")

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=models.Q(seq=None), name="event_unnumbered"),
            models.Index(fields=["object", "object_id", "seq"], name="event_by_object"),
            models.Index(fields=["time"], name="event_by_time"),
        ]

    def __str__(self) -> str:
        return f"{self.type} {self.object_id}"
