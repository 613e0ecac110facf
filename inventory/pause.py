"""What may not happen between a restore and its acceptance."""

from inventory.models import Restore
from inventory.prepared import Prepared

PAUSED = "Ironyard was restored from a backup, and is paused until an administrator accepts the report of differences."

_unaccepted = Prepared(lambda: Restore.objects.filter(accepted_at=None).values_list("pk"))
_uncompared = Prepared(lambda: Restore.objects.exclude(uncompared=[]).values_list("uncompared"))


def is_paused() -> bool:
    return bool(_unaccepted())


def uncompared_ironics() -> set[int]:
    """Their nodes may be newer than our records, accepted or not."""
    return {pk for (each,) in _uncompared() for pk in each}
