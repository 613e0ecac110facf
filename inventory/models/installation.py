"""Records about the installation itself: the check of its encryption key, and its restores from a backup."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed


class KeyCheck(models.Model):
    """One row, which opens only with the key that this database's secrets were stored with."""

    value_sealed = models.TextField()
    value = Sealed[str](str)

    def __str__(self) -> str:
        return "key check"


class Restore(models.Model):
    """This database came from a backup. Until that is accepted, Ironyard changes nothing in any Ironic."""

    backup_taken_at = models.DateTimeField()
    restored_at = models.DateTimeField(default=timezone.now)
    closed_operations = models.PositiveIntegerField()
    # The Ironics that have not been compared with the records since.
    uncompared = ArrayField(models.BigIntegerField())
    # What the comparisons found besides drift.
    findings = models.JSONField(default=list)
    accepted_at = models.DateTimeField(null=True)
    accepted_by = models.CharField(max_length=150, blank=True)

    def __str__(self) -> str:
        return f"restore of {self.backup_taken_at}"
