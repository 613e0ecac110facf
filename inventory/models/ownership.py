"""Tombstones for nodes that are to be deleted, and drift between an Ironic and our records."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.models.hosts import Host
from inventory.models.ironics import Ironic


class Tombstone(models.Model):
    """A node of ours that its Ironic no longer owns. It is our only licence to delete a node."""

    ironic = models.ForeignKey(Ironic, models.CASCADE, related_name="tombstones")
    node_uuid = models.UUIDField()
    # Not a foreign key: a tombstone outlives its host.
    host_id = models.UUIDField(db_index=True)
    host_name = models.CharField(max_length=255)
    epoch = models.PositiveIntegerField()
    # A copy that a failed move left, which never owned the machine.
    abandoned = models.BooleanField(default=False)
    # For a forgotten host: how a new record of the same machine is recognised. No failover has fenced this node.
    machine_keys = ArrayField(models.TextField(), default=list)
    # For a forgotten host: nobody had claimed the node, so a claim on it is a new user's.
    was_unclaimed = models.BooleanField(default=False, db_default=False)
    # For a drill's copy: the drill, which removes the copy itself for as long as it is open.
    drill = models.ForeignKey("Operation", models.SET_NULL, null=True, related_name="drill_copies")
    fenced_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    # Kept once cleared, in case a delayed request or a restored database brings the node back.
    cleared_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["ironic", "node_uuid", "epoch"], name="one_tombstone_a_copy")]

    def __str__(self) -> str:
        return f"{self.host_name} at epoch {self.epoch}"


class DriftKind(models.TextChoices):
    MISSING = "missing"
    CHANGED = "changed"
    DUPLICATE = "duplicate"
    NAME_CLASH = "name_clash"
    # An Ironic has discovered a machine that is a host already. Such a node acts on nothing.
    DISCOVERED = "discovered"
    # A takeover or a rebuild could switch the running machine to a boot mode that nobody chose.
    BOOT_MODE = "boot_mode"


class Drift(models.Model):
    """A difference between an Ironic and our records. It is reported, and never fixed unless someone asks."""

    ironic = models.ForeignKey(Ironic, models.CASCADE, related_name="drift")
    node_uuid = models.UUIDField()
    kind = models.CharField(max_length=20, choices=DriftKind)
    host = models.ForeignKey(Host, models.CASCADE, related_name="drift")
    detail = models.TextField()
    since = models.DateTimeField(default=timezone.now)
    # After a restore: what was last read of the node, if its stamp names this host at a later epoch than the record.
    newer_node = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["ironic", "node_uuid"], name="one_drift_a_node")]

    def __str__(self) -> str:
        return self.detail


def drift_of(host: Host) -> list[Drift]:
    """Return the host's drift. A caller with many hosts should prefetch `drift`."""
    return list(host.drift.all())
