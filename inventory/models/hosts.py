"""Hosts, with their archives and health history."""

import uuid
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex, OpClass
from django.db import models
from django.db.models.functions import Upper
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.machine.bmc import Bmc, parse_bmc
from inventory.models.ironics import Ironic
from inventory.models.recoverability import UNRECOVERABLE
from inventory.models.search import searchable
from inventory.models.sites import FailureDomain, Site


class HostState(models.TextChoices):
    NEW = "new"
    DISCOVERED = "discovered"
    ENROLLED = "enrolled"
    AVAILABLE = "available"
    PROVISIONED = "provisioned"
    FAILED = "failed"
    RETIRED = "retired"


class BootMode(models.TextChoices):
    UEFI = "UEFI", "UEFI"
    SECURE = "UEFISecureBoot", "UEFI with secure boot"
    LEGACY = "legacy", "Legacy BIOS"


class BootModeSource(models.TextChoices):
    DEFAULT = "default"
    STATED = "stated"
    # From its BMC, its node or its agent.
    READ = "read"
    # It was running when it was adopted, and nothing told its mode.
    UNKNOWN = "unknown"


class ClusterRole(models.TextChoices):
    CONTROL_PLANE = "control_plane"
    WORKER = "worker"


RESCUE_STATES = ("rescuing", "rescue wait", "rescue", "rescue failed", "unrescuing", "unrescue failed")
# The node lacks the latest edits, or the BMC has not been tried since.
EDITED = ~models.Q(generation=models.F("observed_generation")) | models.Q(bmc_edited=True)


class Host(models.Model):
    """Ironyard's record of one machine. `state` is its last stable one, and work in progress is its `operation`."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=255)
    site = models.ForeignKey(Site, models.PROTECT, related_name="hosts")
    failure_domain = models.ForeignKey(FailureDomain, models.PROTECT, null=True, related_name="hosts")
    labels = models.JSONField(default=dict)
    notes = models.TextField(blank=True, default="", db_default="")
    # Without one, it gets the profile whose selector matches. See `inventory.policy.profile_choice`.
    named_profile = models.ForeignKey("Profile", models.PROTECT, null=True, related_name="naming_hosts")
    protected = models.BooleanField(default=False)
    # A new host that is said to run a system already. It can only be adopted.
    marked_running = models.BooleanField(default=False)
    cluster = models.ForeignKey("Cluster", models.PROTECT, null=True, related_name="hosts")
    role = models.CharField(max_length=20, choices=ClusterRole, blank=True)
    allocation = models.ForeignKey("Allocation", models.PROTECT, null=True, related_name="hosts")
    resource = models.OneToOneField("Resource", models.SET_NULL, null=True, related_name="host")
    # Its disks may hold an earlier system, whatever its state.
    uncleaned = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    # Rises with every write, so that the observer can tell that its listing is out of date.
    version = models.PositiveBigIntegerField(default=0)

    bmc_address = models.CharField(max_length=500, null=True)
    bmc_identity = models.CharField(max_length=520, null=True)
    bmc_username = models.CharField(max_length=255, blank=True)
    bmc_password_sealed = models.TextField(blank=True)
    bmc_password = Sealed[str](str)
    # When Ironyard last changed or verified new credentials on the BMC. An edit of the password clears it.
    bmc_rotated_at = models.DateTimeField(null=True)
    # The Secret of its BareMetalHost has yet to be given those credentials, and is not their source until then.
    secret_outdated = models.BooleanField(default=False, db_default=False)
    # Its credentials come from a backup, so its node may have newer ones. Sending the node a BMC edit clears it.
    bmc_restored = models.BooleanField(default=False, db_default=False)
    bmc_verify_tls = models.BooleanField(default=True)
    boot_mac = models.CharField(max_length=17, null=True, unique=True)
    boot_mode = models.CharField(max_length=20, choices=BootMode, default=BootMode.UEFI)
    boot_mode_source = models.CharField(
        max_length=20, choices=BootModeSource, default=BootModeSource.DEFAULT, db_default="default"
    )
    root_device = models.JSONField(default=dict)
    # See `inventory.machine.interfaces`. Each address also has an `Address`, so change them through an `AddressPlan`.
    interfaces = models.JSONField(default=list, db_default=models.Value([], models.JSONField()))
    conductor_group = models.CharField(max_length=255, blank=True)
    # The node has the latest edits when these two are equal.
    generation = models.PositiveIntegerField(default=0, db_column="settings_edition")
    observed_generation = models.PositiveIntegerField(default=0, db_column="node_edition")
    bmc_edited = models.BooleanField(default=False)
    node_has_password = models.BooleanField(default=True)
    # Other masked keys of its node's `driver_info` that the driver needs, and that its Ironic has no default for.
    missing_secrets = models.JSONField(default=list, db_default=models.Value([], models.JSONField()))
    # Discovered, and still without whole BMC credentials: Ironic reaches it only through its running agent.
    agent_only = models.BooleanField(default=False)
    discovery_note = models.TextField(blank=True)

    managed = models.BooleanField(default=True)
    ironic = models.ForeignKey(Ironic, models.PROTECT, null=True, related_name="hosts")
    routing_reason = models.TextField(blank=True)
    node_uuid = models.UUIDField(null=True, unique=True)
    # Rises with each change of owner, and is stamped on the node.
    epoch = models.PositiveIntegerField(default=0)
    # The highest that was ever handed out, also to a move that failed. No epoch is used twice.
    last_epoch = models.PositiveIntegerField(default=0)

    state = models.CharField(max_length=20, choices=HostState, default=HostState.NEW)
    operation = models.OneToOneField("Operation", models.SET_NULL, null=True, related_name="+")
    error_code = models.CharField(max_length=50, blank=True)
    error_detail = models.TextField(blank=True)
    image_name = models.CharField(max_length=63, null=True)
    maintenance = models.BooleanField(default=False)
    maintenance_reason = models.TextField(blank=True)
    # Its node was rebuilt as `active` during a rescue, so the node's state no longer shows that rescue.
    left_in_rescue = models.BooleanField(default=False, db_default=False)
    rescue_address = models.TextField(blank=True, default="", db_default="")
    # The device of a one-time boot, until Ironyard next starts the machine from its disk.
    booted_once = models.CharField(max_length=10, blank=True, default="", db_default="")

    node_state = models.TextField(null=True)
    # The conductor that Ironic gives its node to. It is empty if no live one can take the node, and null if not known.
    conductor = models.TextField(null=True)
    previous_conductor = models.TextField(null=True)
    conductor_changed_at = models.DateTimeField(null=True)
    # The claim on its node as last seen, and the one that an adoption took over. See `inventory.nodes.instance_claims`.
    instance_uuid = models.CharField(max_length=63, null=True)
    taken_instance_uuid = models.CharField(max_length=63, null=True)
    # See `inventory.nodes.leftovers`.
    has_leftovers = models.BooleanField(default=False, db_default=False)
    power = models.CharField(max_length=3, null=True)
    health = models.TextField(null=True)
    fault = models.TextField(null=True)
    fault_detail = models.TextField(blank=True)
    # Its power last changed unasked at that time, while that other Ironic had an unfenced node for it.
    split_brain_at = models.DateTimeField(null=True)
    split_brain_with = models.CharField(max_length=63, blank=True, db_default="", default="")
    # See `inventory.policy.health` for both.
    health_problems = models.JSONField(default=list)
    hardware_changes = models.JSONField(default=list)
    hardware = models.JSONField(null=True)
    serial = models.TextField(null=True)
    macs = ArrayField(models.CharField(max_length=17), default=list)
    # The MACs that a board swap took away, until its node's ports have followed. Each maps to its successor, or null.
    replaced_macs = models.JSONField(default=dict, db_default=models.Value({}, models.JSONField()))
    # Another host that inspection found to be the same machine.
    twin = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    inspected_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["site", "name"], name="host_name_in_site"),
            models.UniqueConstraint(fields=["site", "bmc_identity"], name="host_bmc_in_site"),
        ]
        indexes = [
            models.Index(fields=["name", "id"], name="host_by_name"),
            models.Index(fields=["state", "name"], name="host_by_state"),
            GinIndex(fields=["macs"], name="host_by_mac"),
            # Every search reads the pending list, so it has the least size, in kB. With none, a new row costs far more.
            GinIndex(OpClass(searchable(), "gin_trgm_ops"), name="host_by_words", gin_pending_list_limit=64),
            models.Index(Upper("serial"), name="host_by_serial"),
            # Pages count hosts from this alone, and the rest hold the few that need someone or something.
            models.Index(fields=["site", "ironic", "state", "managed"], name="host_census"),
            models.Index(fields=["name"], condition=~models.Q(health_problems=[]), name="host_unhealthy"),
            models.Index(fields=["name"], condition=UNRECOVERABLE, name="host_unrecoverable"),
            models.Index(fields=["ironic"], condition=EDITED, name="host_edited"),
            models.Index(fields=["ironic"], condition=models.Q(maintenance=True), name="host_in_maintenance"),
            models.Index(fields=["ironic"], condition=models.Q(has_leftovers=True), name="host_with_leftovers"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def bmc(self) -> Bmc | None:
        """Return the BMC that its node uses, or None if it has none or is reached only through its agent."""
        return parse_bmc(self.bmc_address) if self.bmc_address and not self.agent_only else None

    @property
    def running(self) -> bool:
        return self.state == HostState.PROVISIONED or self.marked_running

    @running.setter
    def running(self, running: bool) -> None:
        self.marked_running = running

    @property
    def in_rescue(self) -> bool:
        """Return whether a rescue has stopped its own system, and no unrescue has started that again."""
        return self.left_in_rescue or self.node_state in RESCUE_STATES

    @property
    def has_own_boot_mode(self) -> bool:
        """Return whether `boot_mode` is more than the default, which it shows until a mode is stated or read."""
        return self.boot_mode != BootMode.UEFI or self.boot_mode_source in (BootModeSource.STATED, BootModeSource.READ)

    @property
    def watched(self) -> bool:
        """Return whether the host stands for someone else's node, which Ironyard only reads."""
        return not self.managed and self.state != HostState.DISCOVERED

    @property
    def has_bmc_credentials(self) -> bool:
        return bool(self.bmc_username and self.bmc_password_sealed)

    @property
    def machine_keys(self) -> list[str]:
        """Return the keys that identify the machine. Another record with any of them is the same machine."""
        return [key for key in (self.boot_mac, self.bmc_identity and f"{self.site_id}/{self.bmc_identity}") if key]

    @property
    def lacks_password(self) -> bool:
        return self.node_has_password and not self.bmc_password_sealed

    @property
    def recoverable(self) -> bool:
        """Return whether its node could be rebuilt elsewhere today. Ironic never gives a password back."""
        return self.managed and not (self.agent_only or self.lacks_password or self.missing_secrets)

    @property
    def stale(self) -> bool:
        return self.ironic is not None and self.ironic.stale


class HostArchive(models.Model):
    """A host's data that Ironic masks or cannot export.

    It is large, so it is kept apart from the row that lists read.
    """

    host = models.OneToOneField(Host, models.CASCADE, primary_key=True, related_name="archive")
    inventory = models.JSONField(null=True)
    # By who reported it, the agent or the BMC: the hardware that the next inspection is compared with, and the latest.
    baselines = models.JSONField(default=dict)
    latest_hardware = models.JSONField(default=dict)
    # The image, root device and config drive of the running system.
    deployment_sealed = models.TextField(blank=True)
    deployment = Sealed[dict[str, Any]](dict)
    # The node, its ports, port groups and allocation, as last read.
    snapshot_sealed = models.TextField(blank=True)
    snapshot = Sealed[dict[str, Any]](dict)
    snapshot_digest = models.CharField(max_length=64, blank=True)
    # What that node asks of an Ironic, which is not secret.
    needs = models.JSONField(default=dict)

    def __str__(self) -> str:
        return f"archive of {self.host_id}"


class HealthRecord(models.Model):
    """A change in a host's health. With no problems, it had recovered."""

    host = models.ForeignKey(Host, models.CASCADE, related_name="health_records")
    time = models.DateTimeField(default=timezone.now)
    problems = models.JSONField()

    def __str__(self) -> str:
        return f"health of {self.host_id} at {self.time}"
