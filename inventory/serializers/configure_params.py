"""The `params` of `configure` and `burn_in`, and the plan that is shown before either is requested."""

from typing import Any

from rest_framework import serializers

from inventory.models import Profile
from inventory.models.profiles import PARTS
from inventory.serializers.base import ByName, ErrorSerializer, StrictSerializer
from inventory.serializers.configuration import BiosField, BurnInField, FirmwareField, RaidField
from inventory.serializers.params import QuorumParams


class _ProfileParams(StrictSerializer):
    profile = ByName(Profile, required=False, allow_null=True, help_text="By default, each host's own.")
    erase = serializers.BooleanField(required=False, help_text="With false, a plan that erases disks is refused.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs.get("profile") and (given := [name for name in (*PARTS, "burn_in") if attrs.get(name)]):
            raise serializers.ValidationError({"profile": f"Give either a profile or {given[0]}, and not both."})
        return attrs


class ConfigureParams(_ProfileParams, QuorumParams):
    parts = serializers.ListField(
        child=serializers.ChoiceField(PARTS, error_messages={"invalid_choice": "Use firmware, bios or raid."}),
        max_length=len(PARTS),
        required=False,
        help_text="By default, all. With none, it only returns a node to its state after a failure.",
    )
    firmware = FirmwareField(needs_version=False, help_text="In place of a profile. A flash cannot be cancelled.")
    bios = BiosField(help_text="In place of a profile.")
    raid = RaidField(help_text="In place of a profile. Building RAID erases the disks.")
    refresh = serializers.BooleanField(
        required=False, help_text="Have Ironic read the BMC again, even if its last reading shows no difference."
    )


class BurnInParams(_ProfileParams):
    burn_in = BurnInField(help_text="In place of a profile's tests.")


class OperationPlanSerializer(serializers.Serializer):
    """What an operation would do to one host, going by Ironyard's records."""

    host = serializers.UUIDField()
    profile = serializers.CharField(allow_null=True, default=None)
    changes = serializers.ListField(child=serializers.CharField(), default=list, help_text="In their order.")
    notes = serializers.ListField(child=serializers.CharField(), default=list, help_text="What else to expect.")
    reboots = serializers.BooleanField(default=False)
    erases = serializers.BooleanField(default=False)
    cancellable = serializers.BooleanField(default=True, help_text="False if it may flash firmware.")


class PlanErrorSerializer(ErrorSerializer):
    """This is the error that the request would get for one host."""


class BatchPlanSerializer(OperationPlanSerializer):
    error = PlanErrorSerializer(allow_null=True, default=None, help_text="Why the host would be refused.")
