"""The NetBox filters that sites follow, their syncs, and which device each host stands for."""

import uuid

from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.models.hosts import Host
from inventory.models.sites import Site


class WriteBack(models.TextChoices):
    SERIAL = "serial", "Serial number"
    MACS = "macs", "MACs"
    STATE = "state", "State"


class SyncState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


OPEN_SYNC_STATES = (SyncState.QUEUED, SyncState.RUNNING)


class NetBoxSource(models.Model):
    """A site follows the devices that this filter finds in a NetBox."""

    name = models.CharField(max_length=63, unique=True)
    site = models.ForeignKey(Site, models.CASCADE, related_name="netbox_sources")
    url = models.CharField(max_length=500)
    token_sealed = models.TextField(blank=True)
    token = Sealed[str](str)
    filter = models.CharField(max_length=2000)
    bmc_address = models.CharField(max_length=500, default="redfish://{bmc_ip}")
    bmc_username = models.CharField(max_length=255, blank=True)
    bmc_password_sealed = models.TextField(blank=True)
    bmc_password = Sealed[str](str)
    bmc_verify_tls = models.BooleanField(default=True)
    sync_minutes = models.PositiveIntegerField(null=True)
    write_back = ArrayField(models.CharField(max_length=10, choices=WriteBack), default=list)
    # It is null until a person has applied a sync of the present URL and filter, and the schedule waits for that.
    synced_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class NetBoxSync(models.Model):
    """One request to read a source, which a worker carries out."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    source = models.ForeignKey(NetBoxSource, models.CASCADE, related_name="syncs")
    actor = models.CharField(max_length=150)
    # The sync has this user's roles. It is null for the schedule's.
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    dry_run = models.BooleanField(default=False)
    skip_errors = models.BooleanField(default=False)
    overwrite = models.BooleanField(default=False)
    plan = models.CharField(max_length=64, blank=True)
    state = models.CharField(max_length=10, choices=SyncState, default=SyncState.QUEUED)
    # Each worker that takes the sync raises it, and only the latest may write.
    attempt = models.PositiveIntegerField(default=0)
    alive_at = models.DateTimeField(null=True)
    report = models.JSONField(null=True)
    error_code = models.CharField(max_length=50, blank=True)
    error_detail = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"{'preview' if self.dry_run else 'sync'} of {self.source}"

    @property
    def site_id(self) -> int:
        return self.source.site_id

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_SYNC_STATES


class NetBoxLink(models.Model):
    """Ties a host to its device."""

    # A constraint would have a sync lock hosts that it does not change, which a failover may need.
    host = models.OneToOneField(Host, models.CASCADE, primary_key=True, related_name="+", db_constraint=False)
    source = models.ForeignKey(NetBoxSource, models.CASCADE, related_name="links")
    device_id = models.PositiveBigIntegerField()
    # Each field's value when both sides last agreed on it. A host that has another now was changed in Ironyard.
    agreed = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"device {self.device_id} of {self.source_id}"
