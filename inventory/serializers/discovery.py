"""Serializers for discovery rules, ignored machines and former hosts."""

import ipaddress
from typing import Any

from rest_framework import serializers

from inventory.machine.bmc_from_agent import fields_in
from inventory.models import Image, ImageFormat, RuleAction, Site
from inventory.models.discovery import ERASING_ACTIONS
from inventory.policy import discovery_patterns
from inventory.serializers.base import ByName, NameField, SecretField, StrictSerializer
from inventory.serializers.hosts import BmcTemplateField, LabelsField
from inventory.serializers.params import UserData

ERASURE_WARNING = (
    "This rule erases every disk of each unknown machine that matches and boots the agent in this site, "
    "and asks nobody first."
)


class DiscoveryRuleSerializer(StrictSerializer):
    null_as = dict.fromkeys(("failure_domain", "bmc_address", "bmc_username", "bmc_password", "user_data"), "") | {
        "match": {},
        "labels": {},
    }

    name = NameField()
    site = ByName(Site)
    priority = serializers.IntegerField(
        min_value=0, max_value=1_000_000, required=False, help_text="Where rules differ, the lowest number wins."
    )
    match = serializers.DictField(
        child=serializers.CharField(max_length=100),
        required=False,
        help_text=f"A pattern for any of {', '.join(discovery_patterns.TEXT_FACTS)}; a network for ip or bmc_ip. "
        "All must fit.",
    )
    labels = LabelsField(required=False, help_text="A value may hold a {word} that a pattern keeps, or a fact.")
    failure_domain = serializers.CharField(
        max_length=100, required=False, allow_blank=True, help_text="Likewise, as in {switch}."
    )
    bmc_address = BmcTemplateField()
    bmc_username = serializers.CharField(max_length=255, required=False, allow_blank=True)
    bmc_password = SecretField()
    bmc_verify_tls = serializers.BooleanField(required=False)
    action = serializers.ChoiceField(
        RuleAction.choices,
        required=False,
        help_text="`hold` overrides the action of any later rule; `none` leaves the choice to them.",
    )
    image = ByName(Image, required=False, allow_null=True, help_text="What `provision` writes.")
    user_data = UserData(write_only=True, help_text="For `provision`.")
    erase_disks = serializers.BooleanField(
        required=False,
        write_only=True,
        help_text=f"Must be true to save a rule that onboards or provisions. {ERASURE_WARNING}",
    )
    armed_at = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="Its action applies to machines that are discovered after this."
    )
    armed_by = serializers.CharField(read_only=True)

    def validate_match(self, match: dict[str, str]) -> dict[str, str]:
        errors = {}
        for fact, pattern in match.items():
            if fact not in discovery_patterns.FACTS:
                raise serializers.ValidationError(f"{fact} is not known. Use {', '.join(discovery_patterns.FACTS)}.")
            try:
                (ipaddress.ip_network if fact in discovery_patterns.ADDRESS_FACTS else discovery_patterns.compiled)(
                    pattern
                )
            except ValueError as error:
                errors[fact] = [str(error)]
        if errors:
            raise serializers.ValidationError(errors)
        return match

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        errors = self._template_errors(attrs)
        if bool(self.current(attrs, "bmc_username")) != bool(self.current(attrs, "bmc_password")):
            errors["bmc_password"] = "Give both a user name and a password, or neither."
        told = attrs.pop("erase_disks", False)
        if self.current(attrs, "action") == RuleAction.PROVISION:
            if not (image := self.current(attrs, "image")):
                errors["image"] = "Name the image to provision."
            elif image.format == ImageFormat.LIVE_ISO:
                errors["image"] = "A rule writes an image to disk, and this is a live ISO."
        if self.current(attrs, "action") in ERASING_ACTIONS and not told:
            errors["erase_disks"] = f"{ERASURE_WARNING} Set this to true if that is what you want."
        if errors:
            raise serializers.ValidationError(errors)
        return attrs

    def _template_errors(self, attrs: dict[str, Any]) -> dict[str, str]:
        known = (*discovery_patterns.kept_words(self.current(attrs, "match", {})), *discovery_patterns.FACTS)
        templates = [("failure_domain", self.current(attrs, "failure_domain", ""))]
        templates += [("labels", value) for value in self.current(attrs, "labels", {}).values()]
        errors = {}
        for field, template in templates:
            try:
                fields_in(template, known)
            except ValueError as error:
                errors[field] = str(error)
        return errors


class IgnoredMachineSerializer(serializers.Serializer):
    id = serializers.UUIDField(help_text="The id that it had as a host.")
    name = serializers.CharField()
    site = serializers.CharField(allow_null=True)
    macs = serializers.ListField(child=serializers.CharField())
    serial = serializers.CharField(allow_null=True)
    ignored_by = serializers.CharField(source="removed_by")
    ignored_at = serializers.DateTimeField(source="removed_at")


class FormerHostSerializer(serializers.Serializer):
    id = serializers.UUIDField(help_text="The id that it had as a host.")
    name = serializers.CharField()
    site = serializers.CharField(allow_null=True)
    macs = serializers.ListField(child=serializers.CharField())
    serial = serializers.CharField(allow_null=True)
    bmc_host = serializers.CharField(allow_null=True)
    ran_a_system = serializers.BooleanField(help_text="Or was protected.")
    removed_by = serializers.CharField()
    removed_at = serializers.DateTimeField()
