"""An Ironic also goes stale by age alone, as when the worker is down, and no event can tell of that."""

import math

from django.utils import timezone

from inventory.models import Ironic


def seconds_until_stale() -> int | None:
    """When the next Ironic turns `stale` unless it is heard from. None if all are stale already."""
    now = timezone.now()
    ironics = Ironic.objects.only("failing_since", "last_seen", "down_after_seconds", "poll_seconds")
    left = [(ironic.stale_at - now).total_seconds() for ironic in ironics if ironic.stale_at]
    return min((math.floor(seconds) + 1 for seconds in left if seconds >= 0), default=None)
