"""Serializers for profiles, and for how hosts comply with them."""

from typing import Any

from rest_framework import serializers

from inventory.base.errors import InvalidInput
from inventory.models import Compliance, Profile
from inventory.models.profiles import PARTS
from inventory.policy.profile_choice import SOURCES, ProfileChoice
from inventory.policy.selectors import parse_selector, selector_keys
from inventory.serializers.base import ByName, NameField, StrictSerializer
from inventory.serializers.configuration import BiosField, BurnInField, FirmwareField, RaidField


class ProfileSerializer(StrictSerializer):
    null_as = {"selector": "", "bios": {}, "firmware": []}

    name = NameField()
    selector = serializers.CharField(
        required=False, allow_blank=True, help_text="The hosts that get it, unless they name a profile."
    )
    raid = RaidField()
    bios = BiosField()
    firmware = FirmwareField()
    burn_in = BurnInField()

    def validate_selector(self, selector: str) -> str:
        if selector:
            try:
                parse_selector(selector)
            except InvalidInput as refusal:
                raise serializers.ValidationError(refusal.errors["selector"]) from None
            if "profile" in selector_keys(selector):
                raise serializers.ValidationError("A profile cannot select hosts by their profile. Use a label.")
        return selector

    def to_representation(self, profile: Profile) -> dict[str, Any]:
        # They are stored in this form.
        return {name: getattr(profile, name) for name, _ in self.fields.items()}


class ProfileChoiceSerializer(StrictSerializer):
    """These fields say which profile a host has, and why."""

    profile = ByName(Profile, required=False, allow_null=True, help_text="Null leaves the choice to the selectors.")
    profile_source = serializers.ChoiceField(
        SOURCES,
        required=False,
        allow_null=True,
        help_text="With `conflict`, several selectors match, so it has no profile. A host that is sent back with "
        "`selector` does not come to name its profile.",
    )
    matching_profiles = serializers.ListField(
        child=serializers.CharField(), read_only=True, help_text="The profiles whose selectors match it."
    )
    compliance = serializers.ChoiceField(
        Compliance.choices, read_only=True, allow_null=True, help_text="By its last reading. Null with no profile."
    )


def choice_fields(choice: ProfileChoice) -> dict[str, Any]:
    return {
        "profile": choice.profile and choice.profile.name,
        "profile_source": choice.source,
        "matching_profiles": list(choice.matches),
        "compliance": choice.compliance and choice.compliance.value,
    }


class ProfileDifferenceSerializer(serializers.Serializer):
    part = serializers.ChoiceField(PARTS)
    name = serializers.CharField(help_text="The component or the setting. RAID is compared as a whole.")
    wanted = serializers.JSONField()
    read = serializers.JSONField(allow_null=True, help_text="Null if the machine reports no such thing.")
    detail = serializers.CharField(source="__str__")


class PartReadingSerializer(serializers.Serializer):
    read_at = serializers.DateTimeField()
    stale = serializers.BooleanField(help_text="Whether the values are only last known.")


class FirmwareReadingSerializer(PartReadingSerializer):
    components = serializers.DictField(
        source="values", help_text="For each: `current_version`, `initial_version` and `last_version_flashed`."
    )


class BiosReadingSerializer(PartReadingSerializer):
    settings = serializers.DictField(source="values", child=serializers.CharField(allow_blank=True))
    registry = serializers.DictField(help_text="For each setting that the BMC describes: its type and bounds.")


class RaidReadingSerializer(PartReadingSerializer):
    logical_disks = serializers.ListField(source="values", child=serializers.DictField())


class HostComplianceSerializer(ProfileChoiceSerializer):
    differences = ProfileDifferenceSerializer(many=True)
    unread = serializers.ListField(
        child=serializers.ChoiceField(PARTS), help_text="The parts that its profile states and that were not read."
    )
    firmware = FirmwareReadingSerializer(allow_null=True)
    bios = BiosReadingSerializer(allow_null=True)
    raid = RaidReadingSerializer(allow_null=True)

    def to_representation(self, report: Any) -> dict[str, Any]:
        return super().to_representation(vars(report.comparison) | report.parts) | choice_fields(report.choice)


class FleetDifferenceSerializer(ProfileDifferenceSerializer):
    hosts = serializers.IntegerField()


class FirmwareCountSerializer(serializers.Serializer):
    component = serializers.CharField()
    version = serializers.CharField(allow_null=True)
    wanted = serializers.CharField(allow_null=True, help_text="The profile's version, if it states one.")
    hosts = serializers.IntegerField()


class ModelComplianceSerializer(serializers.Serializer):
    manufacturer = serializers.CharField(allow_null=True)
    model = serializers.CharField(allow_null=True)
    profile = serializers.CharField(allow_null=True)
    hosts = serializers.IntegerField()
    compliant = serializers.IntegerField()
    differs = serializers.IntegerField()
    unknown = serializers.IntegerField()
    conflicts = serializers.IntegerField(help_text="The hosts that have no profile because several match.")
    oldest_read_at = serializers.DateTimeField(allow_null=True, help_text="The time of the oldest value counted here.")
    firmware = FirmwareCountSerializer(many=True)
    differences = FleetDifferenceSerializer(many=True)
