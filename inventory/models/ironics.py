from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.utils import timezone

from inventory.encryption import Sealed
from inventory.models.loading import QuickToLoad
from inventory.models.sites import Site


class Auth(models.TextChoices):
    NONE = "none"
    HTTP_BASIC = "http_basic", "HTTP basic"
    KEYSTONE = "keystone"


class Fencing(models.TextChoices):
    MANUAL = "manual"
    WEBHOOK = "webhook"
    PASSIVE = "passive"


class IronicStatus(models.TextChoices):
    UNKNOWN = "unknown"
    UP = "up"
    DEGRADED = "degraded"
    DOWN = "down"


class Ironic(QuickToLoad):
    """One Ironic API endpoint."""

    name = models.CharField(max_length=63, unique=True)
    site = models.ForeignKey(Site, models.PROTECT, related_name="ironics")
    url = models.CharField(max_length=500, unique=True)
    auth = models.CharField(max_length=20, choices=Auth, default=Auth.NONE)
    username = models.CharField(max_length=255, blank=True)
    password_sealed = models.TextField(blank=True)
    password = Sealed[str](str)
    keystone_url = models.CharField(max_length=500, blank=True)
    keystone_project = models.CharField(max_length=255, blank=True)
    keystone_domain = models.CharField(max_length=255, default="Default")
    ca_certificate = models.TextField(blank=True)
    driver_info_sealed = models.TextField(blank=True)
    driver_info = Sealed[dict[str, Any]](dict)
    accepts_hosts = models.BooleanField(default=True)
    max_operations = models.PositiveIntegerField(default=20)
    poll_seconds = models.FloatField(default=10)
    down_after_seconds = models.FloatField(default=120)
    standby = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="standby_for")
    fencing = models.CharField(max_length=20, choices=Fencing, default=Fencing.MANUAL)
    fencing_url_sealed = models.TextField(blank=True)
    fencing_url = Sealed[str](str)
    auto_failover = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    status = models.CharField(max_length=20, choices=IronicStatus, default=IronicStatus.UNKNOWN)
    status_detail = models.TextField(blank=True)
    last_seen = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    api_version = models.CharField(max_length=20, null=True)
    # Driver, then kind of interface, then the names that are enabled.
    drivers = models.JSONField(default=dict)
    lost_database = models.BooleanField(default=False)
    # What a person should know before an outage; see `inventory.services.readiness`.
    outlook = models.JSONField(default=dict)

    def __str__(self) -> str:
        return self.name

    @property
    def stale_at(self) -> datetime | None:
        """When it turns stale by age alone, as when the observer itself is down. None if its listings fail."""
        if self.failing_since or not self.last_seen:
            return None
        return self.last_seen + timedelta(seconds=max(self.down_after_seconds, 3 * self.poll_seconds))

    @property
    def stale(self) -> bool:
        """Whether what we know of it is only last known."""
        return self.stale_at is None or timezone.now() > self.stale_at

    @property
    def sites(self) -> list[Site]:
        """Where a role is needed to act on it as a whole: its own site, and those of the hosts that it holds."""
        guests = Site.objects.filter(pk__in=self.hosts.filter(managed=True).values("site")).exclude(pk=self.site_id)
        return [self.site, *guests.order_by("name")]

    def offers(self, driver: str, interface: str) -> list[str]:
        return self.drivers.get(driver, {}).get(interface, [])


class Conductor(models.Model):
    ironic = models.ForeignKey(Ironic, models.CASCADE, related_name="conductors")
    hostname = models.TextField()
    conductor_group = models.TextField(blank=True)
    alive = models.BooleanField()
    drivers = models.JSONField(default=list)

    class Meta:
        ordering = ["hostname"]
        constraints = [models.UniqueConstraint(fields=["ironic", "hostname"], name="conductor_hostname_in_ironic")]

    def __str__(self) -> str:
        return self.hostname
