from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.encryption import Sealed
from inventory.models.sites import Site


class ManagementStatus(models.TextChoices):
    UNKNOWN = "unknown"
    UP = "up"
    # A baremetal-operator is at work in it.
    HELD = "held"
    DOWN = "down"


class ManagementCluster(models.Model):
    """A Kubernetes cluster whose BareMetalHosts Ironyard reconciles."""

    name = models.CharField(max_length=63, unique=True)
    kubeconfig_sealed = models.TextField(blank=True)
    kubeconfig = Sealed[str](str)
    in_cluster = models.BooleanField(default=False)
    server = models.TextField(blank=True)
    warnings = models.JSONField(default=list)
    # With none, all.
    namespaces = ArrayField(models.CharField(max_length=63), default=list)
    default_site = models.ForeignKey(Site, models.PROTECT, null=True, related_name="management_clusters")
    discovered_namespace = models.CharField(max_length=63, blank=True)
    beside_operator = models.BooleanField(default=False)
    # Rises with every edit, so that its controller starts afresh.
    edition = models.PositiveIntegerField(default=0)

    status = models.CharField(max_length=20, choices=ManagementStatus, default=ManagementStatus.UNKNOWN)
    status_detail = models.TextField(blank=True)
    last_seen = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class Resource(models.Model):
    """What the controller remembers of one BareMetalHost. Its host, if it has one, names it."""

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
    # For each kind of wish: what was wished, and the operation that it became.
    intents = models.JSONField(default=dict)
    asked = models.PositiveIntegerField(default=0)
    # Values as they last were, to tell a change from a difference.
    seen = models.JSONField(default=dict)
    secret_name = models.CharField(max_length=253, blank=True)

    # As last reported.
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
