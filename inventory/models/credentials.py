"""Changes of the credentials on BMCs."""

from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.models.hosts import Host
from inventory.models.operations import Operation
from inventory.models.sites import Site


class ChangeState(models.TextChoices):
    PENDING = "pending"
    APPLIED = "applied"
    REJECTED = "rejected"


class CredentialChange(models.Model):
    """Candidate credentials for one account of a BMC, committed before they are sent.

    It outlives its host and its operation, because it may be the only copy of a password that the BMC has.
    """

    site = models.ForeignKey(Site, models.SET_NULL, null=True, related_name="+")
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="credential_changes")
    host_id = models.UUIDField()
    host_name = models.CharField(max_length=255)
    bmc_address = models.CharField(max_length=500)
    # The name or IP address in `bmc_address`, by which a host finds the changes of its BMC.
    bmc_host = models.CharField(max_length=255, db_index=True)
    bmc_verify_tls = models.BooleanField()

    old_username = models.CharField(max_length=255)
    old_password_sealed = models.TextField(blank=True)
    old_password = Sealed[str](str)
    username = models.CharField(max_length=255)
    password_sealed = models.TextField(blank=True)
    password = Sealed[str](str)

    state = models.CharField(max_length=20, choices=ChangeState, default=ChangeState.PENDING, db_index=True)
    created_at = models.DateTimeField(default=timezone.now)
    # It is null while the candidate is certain not to have been sent. Until then, the request may still arrive.
    in_flight_until = models.DateTimeField(null=True)
    # What went wrong with the request.
    cause = models.TextField(blank=True)

    # The BMC's own rules, as read before the request. Zero means that it states none.
    lockout_threshold = models.PositiveIntegerField(default=0)
    lockout_seconds = models.PositiveIntegerField(default=0)
    # The logins that the BMC has refused in a row, and which credentials the next one tries.
    failed_logins = models.PositiveIntegerField(default=0)
    tries_old = models.BooleanField(default=False)
    checked_at = models.DateTimeField(null=True)
    # It is null once Ironyard has stopped trying.
    next_check_at = models.DateTimeField(null=True, default=timezone.now)

    def __str__(self) -> str:
        return f"change of the credentials of {self.host_name}"

    def as_host(self) -> Host:
        """Return an unsaved host with this BMC and the old credentials, since the real one may be forgotten."""
        assert self.site
        return Host(
            name=self.host_name,
            site=self.site,
            bmc_address=self.bmc_address,
            bmc_verify_tls=self.bmc_verify_tls,
            bmc_username=self.old_username,
            bmc_password_sealed=self.old_password_sealed,
        )
