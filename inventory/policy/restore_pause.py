"""The pause between a restore and its acceptance, during which Ironyard changes nothing in any Ironic."""

from inventory.models import Restore

PAUSED = "Ironyard was restored from a backup, and is paused until an administrator accepts the report of differences."


def is_paused() -> bool:
    return Restore.objects.filter(accepted_at=None).exists()


def uncompared_ironics() -> set[int]:
    """Return the Ironics not yet compared since a restore.

    Their nodes may be newer than our records, accepted or not.
    """
    return {pk for each in Restore.objects.exclude(uncompared=[]).values_list("uncompared", flat=True) for pk in each}
