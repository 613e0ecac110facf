"""Ironic endpoints and their conductors."""

from datetime import datetime, timedelta
from typing import Any

from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.models.sites import Site


class Auth(models.TextChoices):
    NONE = "none"
    HTTP_BASIC = "http_basic", "HTTP basic"
    KEYSTONE = "keystone"
    APPLICATION_CREDENTIAL = "application_credential", "Application credential"


class Fencing(models.TextChoices):
    MANUAL = "manual"
    WEBHOOK = "webhook"
    PASSIVE = "passive"
    BMC = "bmc", "BMC"


class StandbyMode(models.TextChoices):
    COLD = "cold"
    WARM = "warm"


class IronicStatus(models.TextChoices):
    UNKNOWN = "unknown"
    UP = "up"
    DEGRADED = "degraded"
    DOWN = "down"


class AccessProblem(models.TextChoices):
    """Why Ironyard cannot use an Ironic that is alive."""

    CREDENTIALS = "credentials_refused", "refuses our credentials"
    KEYSTONE = "keystone_unavailable", "answers, but its Keystone does not"


class LinkProblem(models.TextChoices):
    """Why the site's proxy keeps Ironyard from an Ironic, which may or may not be running."""

    DOWN = "link_down", "the link to the site is down"
    FORBIDDEN = "forbidden", "the site's proxy does not allow it"


# These are the fields that `Ironic.stale` reads.
AGE_FIELDS = ("failing_since", "last_seen", "down_after_seconds", "poll_seconds")


class Ironic(models.Model):
    """One Ironic API endpoint."""

    name = models.CharField(max_length=63, unique=True)
    site = models.ForeignKey(Site, models.PROTECT, related_name="ironics")
    # It is unique in its site's address space, which the services check under a lock.
    url = models.CharField(max_length=500)
    auth = models.CharField(max_length=30, choices=Auth, default=Auth.NONE)
    username = models.CharField(max_length=255, blank=True)
    password_sealed = models.TextField(blank=True)
    password = Sealed[str](str)
    keystone_url = models.CharField(max_length=500, blank=True)
    keystone_project = models.CharField(max_length=255, blank=True)
    keystone_domain = models.CharField(max_length=255, default="Default")
    application_credential_id = models.CharField(max_length=255, blank=True, default="", db_default="")
    application_credential_secret_sealed = models.TextField(blank=True, default="", db_default="")
    application_credential_secret = Sealed[str](str)
    ca_certificate = models.TextField(blank=True)
    client_certificate_sealed = models.TextField(blank=True, default="", db_default="")
    client_certificate = Sealed[str](str)
    client_key_sealed = models.TextField(blank=True, default="", db_default="")
    client_key = Sealed[str](str)
    client_certificate_expires = models.DateTimeField(null=True)
    driver_info_sealed = models.TextField(blank=True)
    driver_info = Sealed[dict[str, Any]](dict)
    # If blank, a new node gets the Ironic's own default, and others keep what they have.
    network_interface = models.CharField(max_length=63, blank=True, default="", db_default="")
    accepts_hosts = models.BooleanField(default=True)
    max_operations = models.PositiveIntegerField(default=20)
    poll_seconds = models.FloatField(default=10)
    down_after_seconds = models.FloatField(default=120)
    standby = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="standby_for")
    standby_mode = models.CharField(max_length=10, choices=StandbyMode, default=StandbyMode.COLD, db_default="cold")
    fencing = models.CharField(max_length=20, choices=Fencing, default=Fencing.MANUAL)
    fencing_url_sealed = models.TextField(blank=True)
    fencing_url = Sealed[str](str)
    auto_failover = models.BooleanField(default=False)
    drill_interval_hours = models.PositiveIntegerField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    status = models.CharField(max_length=20, choices=IronicStatus, default=IronicStatus.UNKNOWN)
    status_detail = models.TextField(blank=True)
    last_seen = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    api_version = models.CharField(max_length=20, null=True)
    # Driver, then kind of interface, then the names that are enabled.
    drivers = models.JSONField(default=dict)
    lost_database = models.BooleanField(default=False)
    access_problem = models.CharField(max_length=30, choices=AccessProblem, blank=True, default="", db_default="")
    # When it last answered with an access problem.
    refused_at = models.DateTimeField(null=True)
    link_problem = models.CharField(max_length=30, choices=LinkProblem, blank=True, default="", db_default="")
    # When a poll last found that a link problem had ended. The delay of an automatic failover begins no earlier.
    link_restored_at = models.DateTimeField(null=True)
    # Its earlier URLs, kept until its nodes are seen at the present one; see `inventory.services.ironics.url_changes`.
    former_urls = models.JSONField(default=list, db_default=models.Value([], models.JSONField()))
    url_changed_at = models.DateTimeField(null=True)
    empty_at_new_url = models.BooleanField(default=False, db_default=False)
    # What a person should know before an outage; see `inventory.services.failover.standby_readiness`.
    assessment = models.JSONField(default=dict, db_column="outlook")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "url"], name="ironic_url_in_site")]

    def __str__(self) -> str:
        return self.name

    @property
    def stale_at(self) -> datetime | None:
        """Return when it becomes stale by age alone, as when the observer is down, or None if its listings fail."""
        if self.failing_since or not self.last_seen:
            return None
        return self.last_seen + timedelta(seconds=max(self.down_after_seconds, 3 * self.poll_seconds))

    @property
    def stale(self) -> bool:
        """Return whether what we know of the Ironic is only last known."""
        return self.stale_at is None or timezone.now() > self.stale_at

    @property
    def answers(self) -> bool:
        """Return whether the Ironic is known to be running, even if it does not let Ironyard in."""
        if self.access_problem and self.refused_at:
            return timezone.now() - self.refused_at <= timedelta(seconds=max(self.down_after_seconds, 15))
        return not self.stale

    @property
    def sites(self) -> list[Site]:
        """Return the sites in which a role is needed to act on the whole Ironic: its own, and those of its hosts."""
        guests = Site.objects.filter(pk__in=self.hosts.filter(managed=True).values("site")).exclude(pk=self.site_id)
        return [self.site, *guests.order_by("name")]

    @property
    def network_interfaces(self) -> list[str]:
        """Return the network interfaces that the Ironic offers for any driver."""
        return sorted({name for driver in self.drivers for name in self.offers(driver, "network")})

    def offers(self, driver: str, interface: str) -> list[str]:
        return self.drivers.get(driver, {}).get(interface, [])


class Conductor(models.Model):
    ironic = models.ForeignKey(Ironic, models.CASCADE, related_name="conductors")
    hostname = models.TextField()
    conductor_group = models.TextField(blank=True)
    alive = models.BooleanField()
    alive_changed_at = models.DateTimeField(null=True)
    drivers = models.JSONField(default=list)

    class Meta:
        ordering = ["hostname"]
        constraints = [models.UniqueConstraint(fields=["ironic", "hostname"], name="conductor_hostname_in_ironic")]

    def __str__(self) -> str:
        return self.hostname
