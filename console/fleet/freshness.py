"""An Ironic also goes stale by age alone, as when the worker is down, and no event can tell of that."""

import math

from django.utils import timezone

from inventory.models import Ironic


def seconds_until_stale() -> int | None:
    """When the next Ironic turns `stale` unless it is heard from. None if all are stale already."""
    now = timezone.now()
    answering = Ironic.objects.filter(failing_since=None).values_list("last_seen", "down_after_seconds", "poll_seconds")
    left = [max(down_after, 3 * poll) - (now - seen).total_seconds() for seen, down_after, poll in answering if seen]
    return min((math.floor(seconds) + 1 for seconds in left if seconds >= 0), default=None)
