"""Fields for wanted RAID, BIOS settings, firmware and burn-in, as profiles and operations take them."""

from collections import Counter
from typing import Any

from rest_framework import serializers

from inventory.base.encryption import MASK
from inventory.machine.bios import is_secret_setting
from inventory.machine.raid import LEVELS, SOFTWARE
from inventory.serializers.base import StrictSerializer, UrlField

MAX_BURN_IN_SECONDS = 20 * 3600


class WholeSerializer(StrictSerializer):
    """A nested object that is replaced as a whole, so it needs its required fields in a partial edit too."""

    def to_internal_value(self, data: Any) -> Any:
        values = super().to_internal_value(data)
        if missing := [name for name, field in self.fields.items() if field.required and name not in values]:
            raise serializers.ValidationError({name: [self.error_messages["required"]] for name in missing})
        return values


class VolumeSize(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, str) and data.upper() == "MAX":
            return "MAX"
        message = 'Give a whole number of GiB, or "MAX".'
        messages: dict[str, Any] = dict.fromkeys(("invalid", "min_value", "max_value"), message)
        return serializers.IntegerField(min_value=1, max_value=10**9, error_messages=messages).run_validation(data)


class LogicalDiskSerializer(WholeSerializer):
    raid_level = serializers.ChoiceField(LEVELS, error_messages={"invalid_choice": f"Use one of {', '.join(LEVELS)}."})
    size_gb = VolumeSize(help_text='A number of GiB, or "MAX" for all free space.')
    volume_name = serializers.CharField(max_length=64, required=False)
    is_root_volume = serializers.BooleanField(required=False)
    share_physical_disks = serializers.BooleanField(required=False)
    disk_type = serializers.ChoiceField(["hdd", "ssd"], required=False)
    interface_type = serializers.ChoiceField(["sata", "scsi", "sas"], required=False)
    number_of_physical_disks = serializers.IntegerField(min_value=1, max_value=1000, required=False)
    controller = serializers.CharField(max_length=255, required=False, help_text="`software` for software RAID.")
    physical_disks = serializers.ListField(
        child=serializers.JSONField(),
        min_length=1,
        max_length=256,
        required=False,
        help_text="The controller's names for them. For software RAID, two or more root device hints.",
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not (disks := attrs.get("physical_disks")):
            return attrs
        if "controller" not in attrs:
            raise serializers.ValidationError({"controller": "Name the controller of the physical disks."})
        if attrs["controller"] == SOFTWARE:
            if len(disks) < 2 or not all(disk and isinstance(disk, dict) for disk in disks):
                message = 'Give two or more hints, such as {"size": ">= 100"}.'
                raise serializers.ValidationError({"physical_disks": message})
        elif not all(disk and isinstance(disk, str) for disk in disks):
            raise serializers.ValidationError({"physical_disks": "Give the controller's name for each disk, as text."})
        return attrs


class RaidSerializer(WholeSerializer):
    logical_disks = serializers.ListField(
        child=LogicalDiskSerializer(), max_length=64, help_text="An empty list asks for no volumes."
    )

    def validate_logical_disks(self, volumes: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if sum(volume.get("is_root_volume", False) for volume in volumes) > 1:
            raise serializers.ValidationError("Only one volume can be the root volume.")
        software = [volume for volume in volumes if volume.get("controller") == SOFTWARE]
        if software and (problem := _software_problem(software, volumes)):
            raise serializers.ValidationError(problem)
        return volumes


def _software_problem(software: list[dict[str, Any]], volumes: list[dict[str, Any]]) -> str:
    """Return why Ironic's agent would refuse the layout, which it says only after it has deleted the old one."""
    if software != volumes:
        return "Ironic builds either software or hardware RAID. Give every volume the controller `software`, or none."
    if len(software) > 2:
        return "Software RAID has one or two volumes."
    if software[0]["raid_level"] != "1":
        return "The first software volume must be RAID 1, so that the machine can boot from it."
    if software[-1]["raid_level"] not in ("0", "1", "5", "6", "1+0"):
        return "The second software volume must be RAID 0, 1, 5, 6 or 1+0."
    if [volume["size_gb"] for volume in software] == ["MAX", "MAX"]:
        return 'Only one software volume can have the size "MAX".'
    return ""


class BiosValue(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, float):
            return int(data) if data.is_integer() else str(data)
        if not isinstance(data, str | int) or len(str(data)) > 1000:
            raise serializers.ValidationError("Give text of at most 1,000 characters, a number, or true or false.")
        return data


class BiosField(serializers.DictField):
    child = BiosValue()
    max_length = 1000

    def __init__(self, **options: Any) -> None:
        defaults: dict[str, Any] = {"required": False, "help_text": "Settings by the BMC's names for them."}
        super().__init__(**defaults | options)

    def to_internal_value(self, data: Any) -> dict[str, Any]:
        settings = super().to_internal_value(data)
        if not all(name == name.strip() and 0 < len(name) <= 255 for name in settings):
            raise serializers.ValidationError("Give each setting a name of 1 to 255 characters, with no space around.")
        if secret := [name for name in settings if is_secret_setting(name)]:
            raise serializers.ValidationError(
                f"{secret[0]} is a password, which cannot be read back and would be shown to others. Set it on the BMC."
            )
        return settings


class FirmwareUpdateSerializer(WholeSerializer):
    component = serializers.RegexField(
        r"^(bios|bmc|nic:\S+)$", max_length=255, error_messages={"invalid": "Use bios, bmc or nic:ID."}
    )
    version = serializers.CharField(max_length=255, required=False, help_text="Without one, it is always flashed.")
    url = UrlField(max_length=2000, help_text="The firmware's file, which the BMC fetches.")

    def validate_url(self, url: str) -> str:
        if url.endswith(f"?{MASK}"):
            raise serializers.ValidationError("The query of this URL is masked. Give the whole URL.")
        return url


class FirmwareVersionSerializer(FirmwareUpdateSerializer):
    version = serializers.CharField(max_length=255, help_text="Exactly as the BMC reports it.")


class FirmwareField(serializers.ListField):
    def __init__(self, *, needs_version: bool = True, **options: Any) -> None:
        child = FirmwareVersionSerializer() if needs_version else FirmwareUpdateSerializer()
        defaults: dict[str, Any] = {"required": False, "help_text": "In the order that they are flashed."}
        super().__init__(child=child, max_length=32, **defaults | options)

    def to_internal_value(self, data: Any) -> list[dict[str, str]]:
        entries = super().to_internal_value(data)
        if twice := [name for name, count in Counter(entry["component"] for entry in entries).items() if count > 1]:
            raise serializers.ValidationError(f"{twice[0]} is listed twice. Give each component once.")
        return entries


def _seconds(help_text: str) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=MAX_BURN_IN_SECONDS, required=False, help_text=help_text)


class BurnInSerializer(StrictSerializer):
    cpu_seconds = _seconds("How long the CPUs are stressed.")
    memory_seconds = _seconds("How long the memory is stressed.")
    disk_seconds = _seconds("How long the disks are stressed. This overwrites them.")
    gpu_seconds = _seconds("How long the GPUs are stressed.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        seconds = [value for name, value in attrs.items() if name.endswith("_seconds")]
        if not seconds:
            raise serializers.ValidationError("Give cpu_seconds, memory_seconds, disk_seconds or gpu_seconds.")
        if sum(seconds) > MAX_BURN_IN_SECONDS:
            raise serializers.ValidationError(f"The tests may take {MAX_BURN_IN_SECONDS // 3600} hours in all.")
        return attrs


def _optional(help_text: str) -> dict[str, Any]:
    return {"required": False, "allow_null": True, "help_text": help_text}


def RaidField(**options: Any) -> RaidSerializer:
    help_text = "Ironic's target RAID configuration. Null leaves RAID alone."
    return RaidSerializer(**_optional(help_text) | options)


def BurnInField(**options: Any) -> BurnInSerializer:
    help_text = "Only the tests that have a time are run."
    return BurnInSerializer(**_optional(help_text) | options)
