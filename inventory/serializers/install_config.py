"""Serializers for the options and the report of creating a cluster from an install-config."""

from typing import Any

from rest_framework import serializers

from inventory.formats.ignition import FILE_NAMES, ignition_problem
from inventory.machine.names import MAX_LABEL
from inventory.models import ClusterRole, Image, Site
from inventory.serializers.base import ByName, SecretField, StrictSerializer
from inventory.serializers.imports import FileProblemSerializer, ImportedRowSerializer
from inventory.serializers.params import MAX_CONFIG_DRIVE_PART


class IgnitionField(SecretField):
    """An Ignition config for one role, given as text or as a file's bytes."""

    def __init__(self, role: str) -> None:
        help_text = (
            f"The installer's {FILE_NAMES[role]}, as a file or as text. A PATCH of the cluster can set it later."
        )
        super().__init__(MAX_CONFIG_DRIVE_PART, help_text=help_text)
        self.role = role

    def to_internal_value(self, data: Any) -> str:
        if isinstance(data, bytes | str) and len(data) > MAX_CONFIG_DRIVE_PART:
            raise serializers.ValidationError(
                f"This is larger than 1 MiB. Give the installer's {FILE_NAMES[self.role]}."
            )
        try:
            text = super().to_internal_value(data.decode() if isinstance(data, bytes) else data)
        except UnicodeDecodeError:
            raise serializers.ValidationError(
                "This is not UTF-8 text. Give the file as the installer made it."
            ) from None
        # Ignition would stop at the mark that an editor added.
        text = text.removeprefix("\ufeff")
        if problem := ignition_problem(text, self.role):
            raise serializers.ValidationError(problem)
        return text


class InstallConfigOptionsSerializer(StrictSerializer):
    null_as = {"dry_run": False, "name": "", "control_plane_user_data": "", "worker_user_data": ""}

    site = ByName(Site)
    image = ByName(Image, help_text="The system to write to each machine's disk.")
    name = serializers.CharField(
        max_length=MAX_LABEL, required=False, allow_blank=True, help_text="By default, the file's metadata.name."
    )
    control_plane_user_data = IgnitionField("control_plane")
    worker_user_data = IgnitionField("worker")
    dry_run = serializers.BooleanField(default=False, help_text="Say what would happen, and write nothing.")


class SeatedRowSerializer(ImportedRowSerializer):
    role = serializers.ChoiceField(ClusterRole.choices, allow_null=True, help_text="Null for a surplus host.")
    failure_domain = serializers.CharField(allow_null=True)
    boot_mac = serializers.CharField(allow_null=True)
    bmc_address = serializers.CharField(allow_null=True)
    boot_mode = serializers.CharField(allow_null=True)
    root_device = serializers.DictField(allow_null=True)
    has_network_config = serializers.BooleanField()


class InstallConfigReportSerializer(serializers.Serializer):
    name = serializers.CharField(allow_null=True, help_text="The cluster's.")
    possible = serializers.BooleanField(help_text="Whether no problem is an error.")
    created = serializers.BooleanField(help_text="False for a dry run, and for a refusal.")
    problems = FileProblemSerializer(many=True, help_text="Errors first.")
    rows = SeatedRowSerializer(many=True, help_text="The file's hosts, in its order.")
    network_plan = serializers.DictField()
    risks = serializers.ListField(child=serializers.CharField(), help_text="As the cluster has them. Only if possible.")
