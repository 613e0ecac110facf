"""The form of an erasure's record in the API and in its exports."""

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from inventory.models import EraseMethod, Erasure, ErasureState
from inventory.nodes.clean_steps import METHOD_STEPS, Progress, method_of


class ReportedStepSerializer(serializers.Serializer):
    name = serializers.CharField(help_text="Its interface and its step, as in deploy.erase_devices.")
    status = serializers.ChoiceField([each.value for each in Progress], help_text="As Ironic last reported it.")


class InspectedDiskSerializer(serializers.Serializer):
    name = serializers.CharField(allow_null=True)
    serial = serializers.CharField(allow_null=True)
    wwn = serializers.CharField(allow_null=True)
    model = serializers.CharField(allow_null=True)
    size_bytes = serializers.IntegerField(allow_null=True)


class ErasureSerializer(serializers.Serializer):
    id = serializers.UUIDField(help_text="Also the id of its operation.")
    host = serializers.UUIDField(source="host_id")
    host_name = serializers.CharField()
    serial = serializers.CharField(allow_null=True, help_text="The machine's.")
    site = serializers.CharField(source="site_name")
    ironic = serializers.CharField(source="ironic_name")
    node_uuid = serializers.UUIDField()
    kind = serializers.CharField(help_text="Its operation's.")
    actor = serializers.CharField()
    reason = serializers.CharField()
    started_at = serializers.DateTimeField()
    finished_at = serializers.DateTimeField(allow_null=True)
    state = serializers.ChoiceField(
        ErasureState.choices, help_text="It has succeeded if Ironic completed the cleaning, whatever its steps were."
    )
    error = serializers.CharField()
    requested_method = serializers.ChoiceField(
        EraseMethod.choices, allow_null=True, help_text="Null for Ironic's automated cleaning."
    )
    requested_steps = serializers.SerializerMethodField()
    reported_method = serializers.SerializerMethodField()
    reported_steps = ReportedStepSerializer(many=True, allow_null=True, help_text="Null if Ironic reported none.")
    skip_block_devices = serializers.JSONField(help_text="The node's hints for disks that the agent leaves alone.")
    disks = InspectedDiskSerializer(many=True, help_text="As last inspected. Ironic reports no result for each disk.")
    inspected_at = serializers.DateTimeField(allow_null=True)

    def get_requested_steps(self, erasure: Erasure) -> list[str]:
        return [METHOD_STEPS[EraseMethod(erasure.requested_method)]] if erasure.requested_method else []

    @extend_schema_field(
        serializers.ChoiceField(
            EraseMethod.choices, allow_null=True, help_text="Null unless Ironic reported that such a step finished."
        )
    )
    def get_reported_method(self, erasure: Erasure) -> str | None:
        return method_of(erasure.reported_steps)
