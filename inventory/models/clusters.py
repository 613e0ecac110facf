"""Kubernetes clusters on bare metal, their machines, and what was last seen of their Nodes."""

from datetime import timedelta
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.models.hosts import Host
from inventory.models.images import Image
from inventory.models.sites import Site

# The worker polls a cluster's Nodes several times as often.
NODES_FRESH_FOR = timedelta(seconds=60)


class Spread(models.TextChoices):
    STRICT = "strict"
    BEST_EFFORT = "best_effort"


class ClusterState(models.TextChoices):
    RESERVED = "reserved"
    RUNNING = "running"
    STOPPED = "stopped"


class Cluster(models.Model):
    """A Kubernetes cluster on bare metal. Its hosts name it, each with a role."""

    name = models.CharField(max_length=63, unique=True)
    site_ids = ArrayField(models.BigIntegerField())
    # Each is "site/name". With none, all that the sites have.
    failure_domains = ArrayField(models.CharField(max_length=127), default=list)
    spread = models.CharField(max_length=20, choices=Spread, default=Spread.STRICT)
    control_plane = models.PositiveIntegerField(default=0)
    workers = models.PositiveIntegerField(default=0)
    control_plane_needs = models.JSONField(default=dict)
    worker_needs = models.JSONField(default=dict)
    image = models.ForeignKey(Image, models.PROTECT, null=True, related_name="clusters")
    api_vip = models.CharField(max_length=253, blank=True)
    # As an install-config gave it.
    network_plan = models.JSONField(default=dict)
    boot_seconds = models.PositiveIntegerField(default=300)

    # By the name of the field that sets each; see `inventory.serializers.clusters`.
    templates_sealed = models.TextField(blank=True)
    templates = Sealed[dict[str, Any]](dict)
    # Rises with each edit of the templates, or of a setting that they are rendered with.
    template_version = models.PositiveIntegerField(default=1, db_default=1)
    # False for user data that an installer made, which is written as it is.
    render_templates = models.BooleanField(default=True)
    tokens_sealed = models.TextField(blank=True)
    tokens = Sealed[dict[str, str]](dict)
    kubeconfig_sealed = models.TextField(blank=True)
    kubeconfig = Sealed[str](str)
    approve_certificates = models.BooleanField(default=False)

    state = models.CharField(max_length=20, choices=ClusterState, default=ClusterState.RESERVED)
    # Its first control-plane machine has been provisioned, so that later ones join and found nothing.
    founded = models.BooleanField(default=False)
    # By host id: the role, number, domain and slot of each machine that left unerased, and may still use its address.
    vacated = models.JSONField(default=dict)
    operation = models.OneToOneField("Operation", models.SET_NULL, null=True, related_name="+")
    actor = models.CharField(max_length=150)
    idempotency_key = models.CharField(max_length=255, null=True)
    request_digest = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name

    @property
    def sites(self) -> list[Site]:
        return list(Site.objects.filter(pk__in=self.site_ids).order_by("name"))

    @property
    def wanted(self) -> dict[str, int]:
        return {"control_plane": self.control_plane, "worker": self.workers}

    @property
    def kubernetes(self) -> "ClusterConnection | None":
        return getattr(self, "connection", None) if self.kubeconfig_sealed else None

    def is_known_not_ready(self, host: Host) -> bool:
        """Return whether a fresh reading shows the host's Node as not Ready. Old data, or no Node, proves nothing."""
        seen = self.kubernetes
        return seen is not None and not seen.stale and seen.link_of(host).get("ready") is False


class EarlierTemplates(models.Model):
    """A version of a cluster's templates that an edit has replaced."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="earlier_templates")
    version = models.PositiveIntegerField()
    contents_sealed = models.TextField()
    contents = Sealed[dict[str, Any]](dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "version"], name="one_version_of_templates")]

    def __str__(self) -> str:
        return f"version {self.version}"


class ConnectionStatus(models.TextChoices):
    UNKNOWN = "unknown"
    UP = "up"
    # Its Nodes can be read, but labels or certificate requests fail, or a rollout left a Node cordoned.
    DEGRADED = "degraded"
    DOWN = "down"


class ClusterConnection(models.Model):
    """What the worker has seen through one kubeconfig. A new kubeconfig gets a new row, and so inherits nothing."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="connection")
    server = models.TextField()
    warnings = models.JSONField(default=list)
    status = models.CharField(max_length=20, choices=ConnectionStatus, default=ConnectionStatus.UNKNOWN)
    status_detail = models.TextField(blank=True)
    # When the latest whole reading of its Nodes began.
    last_seen = models.DateTimeField(null=True)
    # By host id. `inventory.workload.observations` writes these four.
    links = models.JSONField(default=dict)
    unmatched_nodes = models.JSONField(default=list)
    pending_certificates = models.JSONField(default=list)
    pending_certificate_count = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return self.server

    @property
    def stale(self) -> bool:
        """Return whether the reading is only last known. Its age counts too, since a dead worker records no failure."""
        recent = self.last_seen is not None and timezone.now() - self.last_seen < NODES_FRESH_FOR
        return not recent or self.status == ConnectionStatus.DOWN

    def link_of(self, host: Host) -> dict[str, Any]:
        return self.links.get(str(host.pk), {})


class Machine(models.Model):
    """What a cluster keeps about one of its hosts."""

    host = models.OneToOneField(Host, models.CASCADE, primary_key=True, related_name="machine")
    # From 1: among the cluster's machines of its role, and among all that it has in its failure domain.
    number = models.PositiveIntegerField()
    slot = models.PositiveIntegerField()
    founder = models.BooleanField(default=False)
    # It has run as part of the cluster, and has not been erased since.
    joined = models.BooleanField(default=False)
    # The cluster protected it, and so may lift that.
    protected_by_cluster = models.BooleanField(default=False)
    replaces = models.ForeignKey(Host, models.SET_NULL, null=True, related_name="+")
    # nmstate, from an install-config.
    network_config_sealed = models.TextField(blank=True)
    network_config = Sealed[dict[str, Any]](dict)
    # What its next provision writes, fixed when that is asked for.
    config_drive_sealed = models.TextField(blank=True)
    config_drive = Sealed[dict[str, Any]](dict)
    # What it was last written with, or empty if that is not known. See `inventory.policy.clusters.outdated`.
    image_digest = models.CharField(max_length=64, blank=True, default="", db_default="")
    template_digest = models.CharField(max_length=64, blank=True, default="", db_default="")
    template_version = models.PositiveIntegerField(null=True)

    def __str__(self) -> str:
        return f"machine {self.host_id}"
