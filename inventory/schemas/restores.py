from typing import Any

from rest_framework import serializers

from inventory.models import Drift, Ironic, Restore
from inventory.schemas.base import Schema


class DifferenceSchema(serializers.Serializer):
    kind = serializers.CharField(help_text="`redeployed`, `protected`, `unverified`, `unknown`, or a kind of drift.")
    ironic = serializers.CharField()
    host = serializers.UUIDField(allow_null=True)
    name = serializers.CharField()
    detail = serializers.CharField()


class RestoreSchema(serializers.Serializer):
    id = serializers.IntegerField()
    paused = serializers.SerializerMethodField(help_text="True until it is accepted.")
    backup_taken_at = serializers.DateTimeField()
    restored_at = serializers.DateTimeField()
    closed_operations = serializers.IntegerField(help_text="They were open in the backup, and have failed.")
    uncompared = serializers.SerializerMethodField(help_text="The Ironics that have not answered since.")
    accepted_at = serializers.DateTimeField(allow_null=True)
    accepted_by = serializers.CharField()

    def get_paused(self, restore: Restore) -> bool:
        return restore.accepted_at is None

    def get_uncompared(self, restore: Restore) -> list[str]:
        return sorted(Ironic.objects.filter(pk__in=restore.uncompared).values_list("name", flat=True))


def differences_of(restore: Restore) -> list[dict[str, Any]]:
    drift = Drift.objects.order_by("pk").values_list("kind", "ironic__name", "host", "host__name", "detail")
    return restore.findings + [dict(zip(DifferenceSchema().fields, row, strict=True)) for row in drift]


class AcceptRestoreSchema(Schema):
    despite_silence = serializers.BooleanField(
        required=False, help_text="Accept although some Ironics have not answered. Work on those waits until they do."
    )
