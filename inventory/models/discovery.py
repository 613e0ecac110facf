"""Discovery rules, their work in progress, and the records of former hosts."""

import uuid

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.models.hosts import Host
from inventory.models.images import Image
from inventory.models.ironics import Ironic
from inventory.models.operations import Operation
from inventory.models.sites import Site


class RuleAction(models.TextChoices):
    NONE = "none", "No action"
    HOLD = "hold", "Keep it in the inbox"
    ENROLL = "enroll", "Enroll it"
    ONBOARD = "onboard", "Erase it and onboard it"
    PROVISION = "provision", "Erase it and provision it"


ERASING_ACTIONS = (RuleAction.ONBOARD, RuleAction.PROVISION)


class DiscoveryRule(models.Model):
    """What a site does with a discovered machine that matches."""

    name = models.CharField(max_length=63, unique=True)
    site = models.ForeignKey(Site, models.CASCADE, related_name="discovery_rules")
    priority = models.PositiveIntegerField(default=100)
    match = models.JSONField(default=dict)
    labels = models.JSONField(default=dict)
    failure_domain = models.CharField(max_length=100, blank=True)
    bmc_address = models.CharField(max_length=500, blank=True)
    bmc_username = models.CharField(max_length=255, blank=True)
    bmc_password_sealed = models.TextField(blank=True)
    bmc_password = Sealed[str](str)
    bmc_verify_tls = models.BooleanField(default=True)
    action = models.CharField(max_length=20, choices=RuleAction, default=RuleAction.NONE)
    image = models.ForeignKey(Image, models.PROTECT, null=True, related_name="discovery_rules")
    user_data_sealed = models.TextField(blank=True)
    user_data = Sealed[str](str)
    # Its action applies only to machines that are discovered after this.
    armed_at = models.DateTimeField(null=True)
    armed_by = models.CharField(max_length=150, blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def erases(self) -> bool:
        return self.action in ERASING_ACTIONS


class Intake(models.Model):
    """A rule at work on a host. It lasts until the rule is done, or anything goes otherwise than planned."""

    host = models.OneToOneField(Host, models.CASCADE, primary_key=True, related_name="+")
    rule = models.ForeignKey(DiscoveryRule, models.CASCADE, related_name="intakes")
    # The latest that the rule asked for.
    operation = models.ForeignKey(Operation, models.CASCADE, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"intake of {self.host_id}"


class FormerHost(models.Model):
    """Identifies a machine whose host is gone, or now names another machine, so that no discovery rule erases it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    name = models.CharField(max_length=255)
    site = models.ForeignKey(Site, models.SET_NULL, null=True, related_name="+")
    ironic = models.ForeignKey(Ironic, models.SET_NULL, null=True, related_name="+")
    node_uuid = models.UUIDField(null=True)
    boot_mac = models.CharField(max_length=17, null=True)
    macs = ArrayField(models.CharField(max_length=17), default=list)
    serial = models.TextField(null=True, db_index=True)
    bmc_host = models.TextField(null=True, db_index=True)
    # It was running, or protected.
    ran_a_system = models.BooleanField(default=False)
    # It stays out of the inbox.
    ignored = models.BooleanField(default=False)
    removed_by = models.CharField(max_length=150)
    removed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [GinIndex(fields=["macs"], name="former_host_by_mac")]

    def __str__(self) -> str:
        return self.name
