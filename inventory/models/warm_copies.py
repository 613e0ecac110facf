"""The copies of hosts' nodes that a warm standby holds."""

from django.db import models

from inventory.models.hosts import Host
from inventory.models.ironics import Ironic


class CopyState(models.TextChoices):
    BUILDING = "building"
    BUILT = "built"
    # Its node was seen changed or gone.
    OUTDATED = "outdated", "Out of date"
    # It could not be built, and has no node. Whatever was created of one has a tombstone.
    FAILED = "failed"


class WarmCopy(models.Model):
    """A host's node, built ahead of a failover on the standby. The row is committed before the node is created."""

    host = models.OneToOneField(Host, models.CASCADE, primary_key=True, related_name="warm_copy")
    # This is the standby.
    ironic = models.ForeignKey(Ironic, models.CASCADE, related_name="warm_copies")
    node_uuid = models.UUIDField()
    # The host gets this epoch if the copy becomes its node.
    epoch = models.PositiveIntegerField()
    # It covers all that the node was built from. See `inventory.policy.moves.warm_copies`.
    digest = models.CharField(max_length=64)
    state = models.CharField(max_length=20, choices=CopyState, default=CopyState.BUILDING)
    # These two are the node's as it was built.
    provision_state = models.TextField(blank=True)
    conductor = models.TextField(blank=True)
    built_at = models.DateTimeField(null=True)
    # It says why the copy failed or is out of date.
    problem = models.TextField(blank=True)
    # The attempts that have failed in a row, and when the next is due.
    failures = models.PositiveIntegerField(default=0)
    retry_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"copy of {self.host_id} at epoch {self.epoch}"
