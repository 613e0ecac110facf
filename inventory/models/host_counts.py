"""These tables count the hosts that are alike, so that a page reads one host of each kind and not the whole fleet.

They follow from the hosts and their readings, so a backup leaves them out.
"""

from typing import Any

from django.db import models


def _reference(model: str) -> Any:
    # Without a constraint, counting locks no other record, and a count never keeps one from being deleted.
    return models.ForeignKey(model, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False)


class HostCount(models.Model):
    """The number of hosts that agreed in every fact when they were counted. `inventory.policy.host_facts` has those."""

    digest = models.UUIDField(unique=True)

    site = _reference("Site")
    ironic = _reference("Ironic")
    cluster = _reference("Cluster")
    allocation = _reference("Allocation")
    named_profile = _reference("Profile")
    state = models.TextField()
    managed = models.BooleanField()
    power = models.TextField(null=True)
    image_name = models.TextField(null=True)
    # Each of these is a digest of several values.
    status = models.UUIDField()
    hardware = models.UUIDField()
    labels = models.UUIDField()
    reading = models.UUIDField()

    hosts = models.PositiveIntegerField(db_default=0)
    # The id of the host with the oldest reading, and the time of that reading.
    example = models.UUIDField(null=True)
    read_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"{self.hosts} hosts like {self.example}"


class CountedHost(models.Model):
    """A host as it was last counted. It has the host's id."""

    id = models.UUIDField(primary_key=True)
    name = models.CharField(max_length=255)
    count = models.ForeignKey(HostCount, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    read_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["count", "read_at"], name="counted_host_by_count"),
            models.Index(fields=["name", "id"], include=["count"], name="counted_host_by_name"),
        ]

    def __str__(self) -> str:
        return self.name


class ChangedHost(models.Model):
    """A host that was added, changed or removed since it was counted.

    Triggers append these rows in the transaction that makes the change, so no two writers share a row.
    """

    host_id = models.UUIDField()

    def __str__(self) -> str:
        return str(self.host_id)
