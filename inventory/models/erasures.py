"""The records of erasures."""

from django.db import models
from django.utils import timezone

from inventory.models.sites import Site


class EraseMethod(models.TextChoices):
    METADATA = "metadata"
    FULL = "full"


class ErasureState(models.TextChoices):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Erasure(models.Model):
    """One erasure of a host's disks. It copies what it says of the host, so that it outlives the host and its site."""

    # An operation erases once, and this is its id.
    id = models.UUIDField(primary_key=True, editable=False)
    kind = models.CharField(max_length=30)
    actor = models.CharField(max_length=150)
    reason = models.TextField(blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    state = models.CharField(max_length=20, choices=ErasureState, default=ErasureState.RUNNING)
    error = models.TextField(blank=True)

    host_id = models.UUIDField(db_index=True)
    host_name = models.CharField(max_length=255)
    site = models.ForeignKey(Site, models.SET_NULL, null=True, related_name="+")
    site_name = models.CharField(max_length=63)
    ironic_name = models.CharField(max_length=63)
    node_uuid = models.UUIDField()
    serial = models.TextField(null=True)
    disks = models.JSONField(default=list)
    inspected_at = models.DateTimeField(null=True)

    # With none, the request left the steps to Ironic's automated cleaning.
    requested_method = models.CharField(max_length=20, choices=EraseMethod, null=True)
    # See `inventory.nodes.clean_steps`. It is null while Ironic has reported none.
    reported_steps = models.JSONField(null=True)
    # The node's hints for disks that the agent must leave alone.
    skip_block_devices = models.JSONField(default=list)

    class Meta:
        indexes = [models.Index(fields=["-started_at", "-id"], name="erasure_by_age")]

    def __str__(self) -> str:
        return f"erasure of {self.host_name}"
