"""Drops the oldest events of the audit log."""

from datetime import timedelta
from itertools import takewhile

from django.conf import settings
from django.utils import timezone

from inventory.events import kept_range
from inventory.models import Event

BATCH_SIZE = 1000


def drop_old_events() -> int:
    """Delete one batch of old events, and return how many it held. Any number of workers may do this at once."""
    if not settings.AUDIT_RETENTION_DAYS:
        return 0
    now, kept = timezone.now(), timedelta(days=min(settings.AUDIT_RETENTION_DAYS, timedelta.max.days))
    # The newest stays however old it is, since the next number follows from it.
    _, last = kept_range()
    oldest = Event.objects.filter(seq__lt=last).order_by("seq").values_list("seq", "time")[:BATCH_SIZE]
    # Only from the start, so that the log has no gap that a cursor could pass unawares.
    old = [seq for seq, _ in takewhile(lambda event: now - event[1] > kept, oldest)]
    return Event.objects.filter(seq__lte=old[-1]).delete()[0] if old else 0
