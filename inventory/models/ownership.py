from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.models.hosts import Host
from inventory.models.ironics import Ironic
from inventory.prepared import Prepared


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


class Drift(models.Model):
    """A difference between an Ironic and our records. It is reported, never mended unasked."""

    ironic = models.ForeignKey(Ironic, models.CASCADE, related_name="drift")
    node_uuid = models.UUIDField()
    kind = models.CharField(max_length=20, choices=DriftKind)
    host = models.ForeignKey(Host, models.CASCADE, related_name="drift")
    detail = models.TextField()
    since = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["ironic", "node_uuid"], name="one_drift_a_node")]

    def __str__(self) -> str:
        return self.detail


_of_host = Prepared(lambda host: Drift.objects.filter(host=host))


def drift_of(host: Host) -> list[Drift]:
    """Callers with many hosts prefetch `drift`."""
    return list(host.drift.all()) if "drift" in getattr(host, "_prefetched_objects_cache", ()) else _of_host(host.pk)
