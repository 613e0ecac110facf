"""The `params` of each kind of operation."""

import json
from typing import Any

import yaml
from rest_framework import serializers

from inventory.base.encryption import MASK
from inventory.models import EraseMethod, Image, ImageFormat, Ironic
from inventory.nodes.node_fields import CHANGING_DRIVER, CHANGING_PASSWORD, HELD, MOVING, WARM_COPY
from inventory.serializers.base import ByName, SecretField, StrictSerializer
from inventory.serializers.host_references import HostName, HostReference
from inventory.serializers.hosts import BootModeField, RootDeviceField

CONFIG_DRIVE_PARTS = ("user_data", "network_data", "meta_data")
USER_DATA_TEMPLATE = "user_data_template"
MAX_MACHINES = 5000
MAX_CONFIG_DRIVE_PART = 1024 * 1024


def _parsed(text: str, language: str) -> Any:
    """Parse JSON or YAML. An error gives only the line, because the text may hold secrets."""
    try:
        return json.loads(text) if language == "JSON" else yaml.compose(text, yaml.SafeLoader)
    except json.JSONDecodeError as error:
        where = f" at line {error.lineno}"
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
    except (yaml.YAMLError, RecursionError, ValueError):
        where = ""
    raise serializers.ValidationError(f"This is not valid {language}{where}.")


class ConfigDrivePart(serializers.JSONField):
    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, allow_null=True, **options)

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str | dict):
            raise serializers.ValidationError("Give text or a JSON object.")
        if len((data if isinstance(data, str) else json.dumps(data)).encode()) > MAX_CONFIG_DRIVE_PART:
            raise serializers.ValidationError("This is larger than 1 MiB. Have the machine fetch large files itself.")
        return self.read(data) if isinstance(data, str) else data

    def read(self, text: str) -> Any:
        value = _parsed(text, "JSON") if text.strip() else {}
        if not isinstance(value, dict):
            raise serializers.ValidationError("Give a JSON object.")
        return value


class UserData(ConfigDrivePart):
    def read(self, text: str) -> str:
        # A machine with broken user data boots without its keys, and only another erasure fixes that.
        if text.startswith("#cloud-config"):
            _parsed(text, "YAML")
        elif text.lstrip().startswith("{"):
            _parsed(text, "JSON")
        return text


class UserDataTemplate(ConfigDrivePart):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str) or not data.strip():
            raise serializers.ValidationError("Give the template as text, or leave this out.")
        return super().to_internal_value(data)

    def read(self, text: str) -> str:
        return text


class NoParams(StrictSerializer):
    pass


class MachineCount(serializers.IntegerField):
    def __init__(self, **options: Any) -> None:
        super().__init__(min_value=0, max_value=MAX_MACHINES, required=False, **options)


class HostId(HostReference):
    """This field gives an id as text, since params are stored as JSON. `validate_params` looks up a name."""

    def to_internal_value(self, data: Any) -> Any:
        reference = super().to_internal_value(data)
        return reference if isinstance(reference, HostName) else str(reference)


class QuorumParams(StrictSerializer):
    override_quorum = serializers.BooleanField(
        required=False, help_text="Go ahead even if that takes a cluster's control plane below its quorum."
    )


class EraseMethodField(serializers.ChoiceField):
    def __init__(self) -> None:
        super().__init__(
            EraseMethod.choices,
            required=False,
            error_messages={"invalid_choice": "Use metadata or full."},
            help_text="By default, Ironic's automated cleaning runs, with the steps that its settings choose.",
        )


class CleanParams(QuorumParams):
    erase = serializers.BooleanField(
        required=False, help_text="With false, it becomes available with its disks as they are, and is `uncleaned`."
    )
    method = EraseMethodField()

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "method" in attrs and attrs.get("erase") is False:
            raise serializers.ValidationError({"method": 'A method erases the disks. Leave it out, or "erase".'})
        return attrs


class EnrollParams(StrictSerializer):
    ironic = ByName(Ironic, required=False, allow_null=True, help_text="By default, routing chooses.")


class InspectParams(StrictSerializer):
    method = serializers.ChoiceField(
        ["agent", "redfish"], required=False, help_text="By default, the node's own inspect interface."
    )


class PreflightParams(StrictSerializer):
    skip_checks = serializers.BooleanField(
        required=False,
        help_text="Deploy without checking the image, its checksum, the root disk and the network data first.",
    )


class DeployParams(QuorumParams, PreflightParams):
    image = ByName(Image)
    user_data = UserData(help_text="cloud-init or Ignition. It reaches the machine unchanged.")
    user_data_template = UserDataTemplate(help_text="A Jinja template that gives each host its own user data.")
    network_data = ConfigDrivePart(help_text="OpenStack's network_data.json.")
    meta_data = ConfigDrivePart(help_text="Added to the host's name and id.")
    root_device = RootDeviceField(required=False, help_text="By default the host's; for a rebuild, the disk in use.")
    boot_mode = BootModeField(required=False, help_text="By default the host's.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs.get(USER_DATA_TEMPLATE) and attrs.get("user_data"):
            raise serializers.ValidationError({USER_DATA_TEMPLATE: "Give user data or a template for it, not both."})
        given = [part for part in (*CONFIG_DRIVE_PARTS, USER_DATA_TEMPLATE) if attrs.get(part)]
        if given and attrs["image"].format == ImageFormat.LIVE_ISO:
            raise serializers.ValidationError(dict.fromkeys(given, "A live ISO gets no config drive. Leave this out."))
        return attrs


class ProvisionParams(DeployParams):
    keep_config_drive = serializers.BooleanField(
        required=False,
        help_text="A `failed` host keeps its last user data, network data and meta data, apart from those given here.",
    )


class InMaintenanceParams(QuorumParams):
    in_maintenance = serializers.BooleanField(
        required=False, help_text="Go ahead even if the host is in maintenance, where it then stays."
    )


class PowerParams(InMaintenanceParams):
    action = serializers.ChoiceField(
        ["on", "off", "soft_off", "reboot"], error_messages={"invalid_choice": "Use on, off, soft_off or reboot."}
    )


class MaintenanceParams(QuorumParams):
    null_as = {"reason": ""}

    on = serializers.BooleanField()
    reason = serializers.CharField(max_length=1000, required=False, allow_blank=True)

    def validate_reason(self, reason: str) -> str:
        if reason in (MOVING, CHANGING_DRIVER, CHANGING_PASSWORD, HELD, WARM_COPY):
            raise serializers.ValidationError("Ironyard lifts maintenance with this reason by itself. Give another.")
        return reason


class BmcPassword(SecretField):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.allow_blank = False

    def to_internal_value(self, data: Any) -> str:
        if (password := super().to_internal_value(data)) == MASK:
            raise serializers.ValidationError("This is the mask that stands for a password. Give the password itself.")
        return password


class RotatePasswordParams(StrictSerializer):
    password = BmcPassword(max_length=255, help_text="By default, one is generated for each account.")

    def validate_password(self, password: str) -> str:
        # BMCs disagree on other encodings, and the readers of a BareMetalHost's Secret drop spaces around a value.
        if not (password.isascii() and password.isprintable()) or password != password.strip():
            raise serializers.ValidationError("Use only printable ASCII characters, with no space at either end.")
        return password


class VerifyPasswordParams(StrictSerializer):
    username = serializers.CharField(max_length=255, required=False, help_text="By default, the host's.")
    password = BmcPassword(help_text="By default, the stored one is checked.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "username" in attrs and "password" not in attrs:
            raise serializers.ValidationError({"password": "Give the password of that user."})
        return attrs


class AdoptParams(EnrollParams):
    take = serializers.BooleanField(
        required=False,
        help_text="Adopt the node even if Nova, an allocation, a baremetal-operator or another Ironyard has it.",
    )
    protect = serializers.BooleanField(
        required=False, help_text="Whether a running host becomes protected. It does by default."
    )


class ForgetParams(StrictSerializer):
    keep_node = serializers.BooleanField(
        required=False, help_text="Leave its node in Ironic, to be watched from now on."
    )


class MigrateParams(StrictSerializer):
    target = ByName(Ironic)
    dry_run = serializers.BooleanField(required=False, help_text="Run the preflight alone, and change nothing.")


class FailoverParams(StrictSerializer):
    target = ByName(Ironic, required=False, allow_null=True, help_text="By default, its standby.")


class DrillParams(StrictSerializer):
    target = ByName(Ironic, required=False, allow_null=True, help_text="By default, its standby.")


class DrainParams(StrictSerializer):
    target = ByName(
        Ironic,
        required=False,
        allow_null=True,
        help_text="By default its standby; with none, routing chooses for each host.",
    )
    concurrency = serializers.IntegerField(
        min_value=1, max_value=1000, required=False, help_text="By default, the limits alone."
    )
    max_failures = serializers.IntegerField(min_value=0, max_value=1_000_000, required=False, allow_null=True)


class ScaleParams(QuorumParams, PreflightParams):
    control_plane = MachineCount(help_text="By default, as it is.")
    workers = MachineCount(help_text="By default, as it is.")
    release = serializers.ListField(
        child=HostId(), max_length=MAX_MACHINES, required=False, help_text="To scale down: the hosts that go."
    )
    deprovision = serializers.BooleanField(default=True, help_text="Erase the hosts that go. They are by default.")


class ReplaceParams(QuorumParams, PreflightParams):
    host = HostId(help_text="The host that goes.")
    deprovision = serializers.BooleanField(default=False, help_text="Erase it too. By default it is left as it is.")


class DeleteClusterParams(StrictSerializer):
    deprovision = serializers.BooleanField(help_text="Whether its hosts are erased, or left as they are.")


class StopClusterParams(StrictSerializer):
    force = serializers.BooleanField(
        required=False,
        help_text="Cut the power with no shutdown, and stop the control plane even if a worker stays on.",
    )


class AdoptClusterParams(StrictSerializer):
    take = serializers.BooleanField(required=False, help_text="As for adopting one host.")
