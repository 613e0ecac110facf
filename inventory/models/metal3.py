"""Management clusters, and the controller's record of each BareMetalHost in them."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.models.profiles import PARTS
from inventory.models.sites import Site
from inventory.models.sync_state import SyncStateField


class ManagementStatus(models.TextChoices):
    UNKNOWN = "unknown"
    UP = "up"
    # A baremetal-operator is at work in it.
    HELD = "held"
    DOWN = "down"


class HoldCause(models.TextChoices):
    """Why what a resource asks of RAID, BIOS or firmware may be old, so that it waits for an acknowledgement."""

    UPGRADE = "upgrade", "It dates from before the upgrade that made Ironyard act on it"
    TAKEOVER = "takeover", "It dates from before Ironyard took this resource over"
    RESTORE = "restore", "Ironyard was restored from a backup, and may have tried it since"
    UNREADABLE = "unreadable", "It dates from before Ironyard had the right to read it"
    ROLLBACK = "rollback", "It has gone back to an earlier generation, as after a restore of its cluster"


class ManagementCluster(models.Model):
    """A Kubernetes cluster whose BareMetalHosts Ironyard reconciles."""

    name = models.CharField(max_length=63, unique=True)
    kubeconfig_sealed = models.TextField(blank=True)
    kubeconfig = Sealed[str](str)
    in_cluster = models.BooleanField(default=False)
    server = models.TextField(blank=True)
    warnings = models.JSONField(default=list)
    # An empty list means every namespace.
    namespaces = ArrayField(models.CharField(max_length=63), default=list)
    default_site = models.ForeignKey(Site, models.PROTECT, null=True, related_name="management_clusters")
    discovered_namespace = models.CharField(max_length=63, blank=True)
    beside_operator = models.BooleanField(default=False)
    # Rises with every edit, so that its controller starts afresh.
    generation = models.PositiveIntegerField(default=0, db_column="edition")

    status = models.CharField(max_length=20, choices=ManagementStatus, default=ManagementStatus.UNKNOWN)
    status_detail = models.TextField(blank=True)
    last_seen = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class Resource(models.Model):
    """The link between one BareMetalHost and Ironyard, which holds what the controller remembers of it.

    Code calls an instance `link`, and the BareMetalHost itself `resource`. The link's host, if it has one, refers to
    it.
    """

    management_cluster = models.ForeignKey(ManagementCluster, models.CASCADE, related_name="resources")
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)
    # Null until a resource that we publish exists.
    uid = models.CharField(max_length=63, null=True, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    # False while it is paused, detached or has no BMC. People may then act on its host.
    governs = models.BooleanField(default=False)

    # The image or method that it put on the disks, or took over as there. Only a change of this deprovisions.
    deployed = models.JSONField(null=True)
    # For each slot of a desired operation: the token of what was desired, and the operation that it became.
    intents = models.JSONField(default=dict)
    asked = models.PositiveIntegerField(default=0)
    seen = SyncStateField()
    secret_name = models.CharField(max_length=253, blank=True)

    # What its host's node is given before the agent boots. The network data is JSON, or empty if it never gave any.
    architecture = models.TextField(blank=True, db_default="", default="")
    network_secret_name = models.CharField(max_length=253, blank=True, db_default="", default="")
    agent_network_data_sealed = models.TextField(blank=True, db_default="", default="")
    agent_network_data = Sealed[str](str)

    # The `HoldCause` of each of raid, bios and firmware that is not acted on yet. The database's default is for the
    # rows that an earlier release has written, or writes during an upgrade.
    holds = models.JSONField(default=dict, db_default=dict.fromkeys(PARTS, HoldCause.UPGRADE.value))
    # For each of those that asks for something: what an acknowledgement would start.
    unacknowledged = models.JSONField(default=dict, db_default={})

    # These fields hold what was last reported in the resource's status.
    state = models.CharField(max_length=50, blank=True)
    problem = models.TextField(blank=True)
    remarks = models.JSONField(default=list)
    consumer = models.CharField(max_length=320, blank=True)
    cluster_name = models.CharField(max_length=63, blank=True)
    control_plane = models.BooleanField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["management_cluster", "namespace", "name"], name="resource_name_in_cluster")
        ]

    def __str__(self) -> str:
        return f"BareMetalHost {self.namespace}/{self.name} in {self.management_cluster}"

    @property
    def in_charge(self) -> bool:
        return self.governs and self.management_cluster.status != ManagementStatus.DOWN
