"""Serializers for the options and reports of imports and exports."""

from copy import copy
from functools import cache
from typing import Any

from rest_framework import serializers

from inventory.formats.exports import EXTRA_COLUMNS, FORMATS
from inventory.models import Host, Site
from inventory.serializers.base import ByName, StrictSerializer, validate_with
from inventory.serializers.hosts import HostSerializer

OUTCOMES = ("created", "changed", "unchanged", "refused")


class ImportOptionsSerializer(StrictSerializer):
    null_as = {"dry_run": False, "skip_errors": False}

    site = ByName(Site, required=False, allow_null=True, help_text="Leave it out if each row names its own.")
    dry_run = serializers.BooleanField(default=False, help_text="Say what would happen, and write nothing.")
    skip_errors = serializers.BooleanField(default=False, help_text="Import the good rows even if some are bad.")


class ExportOptionsSerializer(StrictSerializer):
    format = serializers.ChoiceField(
        list(FORMATS),
        default="csv",
        error_messages={"invalid_choice": f"Use one of {', '.join(FORMATS)}."},
        help_text="`bmh` is BareMetalHost YAML.",
    )
    include = serializers.CharField(
        required=False, help_text="`state`, `hardware` or `state,hardware`: what to add to each host's settings."
    )

    def validate_include(self, include: str) -> list[str]:
        parts = [part.strip() for part in include.split(",")]
        if not EXTRA_COLUMNS.keys() >= set(parts):
            raise serializers.ValidationError(f"Use {' or '.join(EXTRA_COLUMNS)}, or both with a comma between.")
        return parts


@cache
def _row_fields() -> dict[str, serializers.Field]:
    return {
        name: field for name, field in HostSerializer().get_fields().items() if not field.read_only and name != "site"
    }


class _RowSerializer(HostSerializer):
    """Validates a host with no site. Of the optional fields, it has only those that its first row has."""

    def get_fields(self) -> dict[str, Any]:
        fields = _row_fields().items()
        return {name: copy(field) for name, field in fields if field.required or name in self.initial_data}


class RowValidator:
    """Validates the rows of one file. Rows that set the same fields share a serializer, which is costly to make."""

    def __init__(self) -> None:
        self._serializers: dict[tuple[str, ...], _RowSerializer] = {}

    def __call__(self, row: dict[str, Any], host: Host | None = None) -> dict[str, Any]:
        if (fields := tuple(row)) not in self._serializers:
            self._serializers[fields] = _RowSerializer(data=row)
        serializer = self._serializers[fields]
        serializer.instance, serializer.initial_data, serializer.partial = host, row, host is not None
        return validate_with(serializer, row)


class FileProblemSerializer(serializers.Serializer):
    severity = serializers.ChoiceField(["error", "warning"])
    where = serializers.CharField(help_text="The line or row.")
    message = serializers.CharField()


class ChangeSerializer(serializers.Serializer):
    before = serializers.JSONField(allow_null=True)
    after = serializers.JSONField(allow_null=True)


class ImportedRowSerializer(serializers.Serializer):
    where = serializers.CharField()
    name = serializers.CharField()
    site = serializers.CharField(allow_null=True)
    outcome = serializers.ChoiceField(OUTCOMES)
    id = serializers.UUIDField(allow_null=True, help_text="The host's. Null if it is refused, or not created yet.")
    changes = serializers.DictField(child=ChangeSerializer(), help_text="By field. A password is masked.")


class ReadyHostsSerializer(serializers.Serializer):
    enroll = serializers.ListField(child=serializers.UUIDField())
    adopt = serializers.ListField(child=serializers.UUIDField(), help_text="Those marked as running.")


class ImportReportSerializer(serializers.Serializer):
    format = serializers.CharField(allow_null=True)
    hosts = serializers.ListField(child=serializers.DictField(), help_text="As `ironyard validate --json` has them.")
    problems = FileProblemSerializer(many=True)
    imported = serializers.BooleanField(help_text="False for a dry run, and for a refused import.")
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="Rows by outcome.")
    rows = ImportedRowSerializer(many=True, help_text="One for each of `hosts`, in the same order.")
    ready = ReadyHostsSerializer(help_text="The file's hosts that a batch could take next. Empty unless `imported`.")
