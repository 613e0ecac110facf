"""Allocations, which reserve hosts for an owner."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone


class AllocationSpread(models.TextChoices):
    NONE = "none", "Not spread"
    BEST_EFFORT = "best_effort", "As evenly as the free hosts allow"
    STRICT = "strict", "Evenly, or not at all"


class AllocationState(models.TextChoices):
    ACTIVE = "active"
    EXPIRED = "expired"


class Allocation(models.Model):
    """A reservation of hosts, which name it. It is Ironyard's own, and no Ironic knows of it."""

    name = models.CharField(max_length=63, unique=True)
    selector = models.TextField()
    count = models.PositiveIntegerField()
    spread = models.CharField(max_length=20, choices=AllocationSpread, default=AllocationSpread.NONE)
    owner = models.CharField(max_length=255)
    expires = models.DateTimeField(null=True)
    state = models.CharField(max_length=20, choices=AllocationState, default=AllocationState.ACTIVE)
    # Every site in which it has had a host.
    site_ids = ArrayField(models.BigIntegerField(), default=list)
    # The ids of the hosts that still held a system when it expired.
    left_running = ArrayField(models.UUIDField(), default=list)
    actor = models.CharField(max_length=255)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name
