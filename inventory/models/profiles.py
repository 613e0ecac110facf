"""Profiles, which state a machine's wanted configuration, and readings of what each machine has."""

from datetime import datetime
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models

# In the order that they are applied: new firmware may bring new settings, and settings may enable a RAID controller.
PARTS = ("firmware", "bios", "raid")


class Compliance(models.TextChoices):
    COMPLIANT = "compliant"
    DIFFERS = "differs"
    UNKNOWN = "unknown"


class Profile(models.Model):
    name = models.CharField(max_length=63, unique=True)
    selector = models.TextField(blank=True)
    # Ironic's target form. Null leaves RAID alone, and an empty `logical_disks` asks for no volumes.
    raid = models.JSONField(null=True)
    bios = models.JSONField(default=dict)
    firmware = models.JSONField(default=list)
    burn_in = models.JSONField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def wanted(self) -> dict[str, Any]:
        return {part: getattr(self, part) for part in PARTS}


class BiosRegistry(models.Model):
    """The types and bounds of a BIOS's settings. It is large, so hosts with the same one share a row."""

    digest = models.CharField(max_length=64, primary_key=True)
    settings = models.JSONField()

    def __str__(self) -> str:
        return self.digest


class Reading(models.Model):
    """A host's firmware versions, BIOS settings and RAID volumes, as an Ironic last gave them. Null is not read."""

    host = models.OneToOneField("Host", models.CASCADE, primary_key=True, related_name="reading")
    # For each component: `current_version`, `initial_version` and `last_version_flashed`.
    firmware = models.JSONField(null=True)
    firmware_read_at = models.DateTimeField(null=True)
    # Ironic keeps each value as text.
    bios = models.JSONField(null=True)
    bios_read_at = models.DateTimeField(null=True)
    registry = models.ForeignKey(BiosRegistry, models.PROTECT, null=True, related_name="+")
    raid = models.JSONField(null=True)
    raid_read_at = models.DateTimeField(null=True)
    # The host's epoch when its RAID was read. A node of a later epoch may never have known the volumes.
    raid_epoch = models.PositiveIntegerField(null=True)
    # The host's epoch at a board swap. That node's caches describe the old board, until its Ironic reads the BMC again.
    swapped_epoch = models.PositiveIntegerField(null=True)
    # When an Ironic was last asked, even if it had nothing to give.
    checked_at = models.DateTimeField()
    # The ids of profiles. Each is compared, whether or not the host has it, so a change of profile rewrites nothing.
    complies_with = ArrayField(models.BigIntegerField(), default=list)
    differs_from = ArrayField(models.BigIntegerField(), default=list)

    def __str__(self) -> str:
        return f"reading of {self.host_id}"

    @property
    def bios_types(self) -> dict[str, dict[str, Any]]:
        return self.registry.settings if self.registry else {}

    @property
    def fresh_parts(self) -> list[str]:
        """Return the parts that Ironic gave when it was last asked. The others are only last known, or not read."""
        return [part for part in PARTS if self.read_at(part) == self.checked_at]

    def read_at(self, part: str) -> datetime | None:
        return getattr(self, f"{part}_read_at")
