"""Serializers for restores from a backup, and their reports."""

from typing import Any

from rest_framework import serializers

from inventory.models import Drift, Ironic, Restore
from inventory.serializers.base import StrictSerializer
from inventory.serializers.host_references import HostReference

MOST_MOVES = 500
DEAD_PASSWORDS = (
    "The backup holds dead BMC passwords for any host whose password was rotated, or that a BMC fence moved, after it "
    "was taken. Set those again before you move or recover such a host, since a dead password can lock its account."
)


class DifferenceSerializer(serializers.Serializer):
    kind = serializers.CharField(
        help_text="`redeployed`, `protected`, `unverified`, `unknown`, `moved`, or a kind of drift."
    )
    ironic = serializers.CharField()
    host = serializers.UUIDField(allow_null=True)
    name = serializers.CharField()
    detail = serializers.CharField()


class RestoreSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    paused = serializers.SerializerMethodField(help_text="True until it is accepted.")
    backup_taken_at = serializers.DateTimeField()
    restored_at = serializers.DateTimeField()
    closed_operations = serializers.IntegerField(help_text="They were open in the backup, and have failed.")
    uncompared = serializers.SerializerMethodField(help_text="The Ironics that have not answered since.")
    accepted_at = serializers.DateTimeField(allow_null=True)
    accepted_by = serializers.CharField()
    warnings = serializers.SerializerMethodField(help_text="What the report cannot check.")

    def get_warnings(self, restore: Restore) -> list[str]:
        return [DEAD_PASSWORDS]

    def get_paused(self, restore: Restore) -> bool:
        return restore.accepted_at is None

    def get_uncompared(self, restore: Restore) -> list[str]:
        return sorted(Ironic.objects.filter(pk__in=restore.uncompared).values_list("name", flat=True))


def differences_of(restore: Restore) -> list[dict[str, Any]]:
    drift = Drift.objects.order_by("pk").values_list("kind", "ironic__name", "host", "host__name", "detail")
    return restore.findings + [dict(zip(DifferenceSerializer().fields, row, strict=True)) for row in drift]


class AcceptRestoreSerializer(StrictSerializer):
    despite_silence = serializers.BooleanField(
        required=False, help_text="Accept although some Ironics have not answered. Work on those waits until they do."
    )


class ReportRowSerializer(serializers.Serializer):
    host = serializers.UUIDField(source="host.pk")
    name = serializers.CharField(source="host.name")
    summary = serializers.CharField(help_text="How the host differs from its restored record.")
    advice = serializers.CharField(help_text="What to do. It is empty if nothing is needed.")
    action = serializers.CharField(help_text="`accept_move`, `adopt`, `recover`, `edit`, `check`, `wait` or `none`.")
    ironic = serializers.CharField(allow_null=True, help_text="For `accept_move`, where the node is now.")


class AcceptMovesSerializer(StrictSerializer):
    hosts = serializers.ListField(child=HostReference(), allow_empty=False, max_length=MOST_MOVES)
