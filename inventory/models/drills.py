"""The result of a failover drill for each host."""

import uuid
from datetime import timedelta

from django.db import models

from inventory.models.operations import Operation

# A copy's tombstone is kept this long once cleared, in case a delayed request creates the copy again.
KEPT_TOMBSTONES = timedelta(days=7)


class DrillOutcome(models.TextChoices):
    PASSED = "passed"
    FAILED = "failed"
    # The host was being moved, or had left the Ironic, when the drill came to it.
    SKIPPED = "skipped"


class DrillCheck(models.Model):
    """One host in a drill: how far its copy has come, and whether the host could move."""

    operation = models.ForeignKey(Operation, models.CASCADE, related_name="drill_checks")
    # This is no foreign key, so that a drill takes no lock on a host, and its report outlives the host.
    host_id = models.UUIDField()
    host_name = models.CharField(max_length=255)
    copy_uuid = models.UUIDField(default=uuid.uuid4)
    # The host's states when its check began. The copy keeps to them, whatever the host does meanwhile.
    host_state = models.CharField(max_length=20, blank=True)
    node_state = models.TextField(null=True)

    # The step of a move that the copy is in. It is empty before the first and after the last.
    step = models.CharField(max_length=50, blank=True)
    failed_attempts = models.PositiveIntegerField(default=0)
    intents = models.JSONField(default=dict)
    deadline = models.DateTimeField(null=True)

    outcome = models.CharField(max_length=20, choices=DrillOutcome, blank=True)
    # The cause names no host, so that hosts can be grouped by it. The problem is the whole message.
    cause = models.TextField(blank=True)
    problem = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)
    # Whether the host could be fenced at its BMC, or null if that was not checked.
    fenceable = models.BooleanField(null=True)
    # The side effects that such a fence would have. They name no host.
    fence_warnings = models.JSONField(default=list, db_default=models.Value([], models.JSONField()))

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "host_id"], name="one_check_a_host_in_a_drill")]

    def __str__(self) -> str:
        return f"drill of {self.host_name}"
