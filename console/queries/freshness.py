"""An Ironic or a management cluster also goes stale by age alone, as when the worker is down, which no event tells."""

import math
from datetime import datetime, timedelta

from django.utils import timezone

from inventory.models import Ironic, ManagementCluster, ManagementStatus
from inventory.models.ironics import AGE_FIELDS

# Its controller notes every half minute that it answers.
SILENT_AFTER = timedelta(minutes=2)


def _silent_at(management: ManagementCluster) -> datetime | None:
    answers = management.status in (ManagementStatus.UP, ManagementStatus.HELD)
    return management.last_seen + SILENT_AFTER if answers and management.last_seen else None


def is_silent(management: ManagementCluster) -> bool:
    """Return whether the management cluster's status says that it answers, though no controller has asked it lately."""
    moment = _silent_at(management)
    return moment is not None and moment < timezone.now()


def seconds_until_stale() -> int | None:
    """Return the seconds until the next Ironic or management cluster goes stale, or None if all are stale already."""
    now = timezone.now()
    ironics = Ironic.objects.only(*AGE_FIELDS)
    moments = [ironic.stale_at for ironic in ironics]
    moments += map(_silent_at, ManagementCluster.objects.only("status", "last_seen"))
    left = [(moment - now).total_seconds() for moment in moments if moment]
    return min((math.floor(seconds) + 1 for seconds in left if seconds >= 0), default=None)
