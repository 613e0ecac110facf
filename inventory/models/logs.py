"""Copies of the logs that Ironic and the BMC keep of a host. Only a worker can reach those."""

from django.db import models

from inventory.models.hosts import Host


class LogSource(models.TextChoices):
    IRONIC = "ironic", "Node history"
    BMC = "bmc", "BMC event log"


class HostLog(models.Model):
    """The newest entries of one log as last read, the cause of a later failure, and any request to read it again."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="logs")
    source = models.CharField(max_length=10, choices=LogSource)
    # Each has `time`, `severity`, `message` and `origin`. The newest is first.
    entries = models.JSONField(default=list)
    read_at = models.DateTimeField(null=True)

    requested_at = models.DateTimeField(null=True)
    # A failed operation asked for it, and no person did.
    automatic = models.BooleanField(default=False)
    # A worker is reading it. After this time, another may.
    claimed_until = models.DateTimeField(null=True)

    failed_at = models.DateTimeField(null=True)
    error_code = models.CharField(max_length=50, blank=True)
    error_detail = models.TextField(blank=True)
    # A digest of the credentials that the BMC last refused.
    refused_login = models.CharField(max_length=64, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["host", "source"], name="one_log_of_a_source")]
        indexes = [
            models.Index(fields=["requested_at"], condition=models.Q(requested_at__isnull=False), name="log_requested")
        ]

    def __str__(self) -> str:
        return f"{self.source} log of {self.host_id}"
