"""Serializers for batches and their items."""

from rest_framework import serializers

from inventory.models import OperationState
from inventory.policy.actions import HOST_ACTIONS
from inventory.serializers.base import ErrorField, StrictSerializer
from inventory.serializers.configure_params import OperationPlanSerializer, PlanErrorSerializer
from inventory.serializers.host_references import SelectorField
from inventory.serializers.hosts import HostIds


class BatchSerializer(StrictSerializer):
    null_as = {"params": {}}

    id = serializers.UUIDField(read_only=True)
    kind = serializers.CharField(help_text=f"One of {', '.join(HOST_ACTIONS)}.")
    hosts = HostIds(write_only=True, required=False)
    selector = SelectorField(write_only=True, required=False)
    dry_run = serializers.BooleanField(
        write_only=True, required=False, help_text="Answer with the hosts and the refusals, and store nothing."
    )
    params = serializers.DictField(required=False, help_text="As for one operation of the kind.")
    concurrency = serializers.IntegerField(min_value=1, max_value=1000, default=10)
    max_failures = serializers.IntegerField(
        min_value=0, max_value=1_000_000, required=False, allow_null=True, help_text="After this many, no more start."
    )

    state = serializers.ChoiceField(OperationState.choices, read_only=True, help_text="A paused batch is `waiting`.")
    counts = serializers.DictField(child=serializers.IntegerField(), read_only=True, help_text="Its hosts by state.")
    note = serializers.CharField(read_only=True)
    for_operation = serializers.UUIDField(
        source="works_for_id", read_only=True, allow_null=True, help_text="The operation that it works for."
    )
    retry = serializers.UUIDField(
        source="retry_id", read_only=True, allow_null=True, help_text="The batch that retried it."
    )
    actor = serializers.CharField(read_only=True)
    reason = serializers.CharField(read_only=True, help_text="Why it was asked for: the `Ironyard-Reason` header.")
    created_at = serializers.DateTimeField(read_only=True)
    finished_at = serializers.DateTimeField(read_only=True, allow_null=True)

    def validate_kind(self, kind: str) -> str:
        if kind not in HOST_ACTIONS:
            raise serializers.ValidationError(f"Use one of {', '.join(HOST_ACTIONS)}.")
        return kind


class BatchItemSerializer(serializers.Serializer):
    host = serializers.UUIDField(source="subject_id")
    name = serializers.CharField(source="subject_name")
    state = serializers.ChoiceField(OperationState.choices)
    operation = serializers.UUIDField(source="operation_id", allow_null=True)
    error = ErrorField()


class DryRunHostSerializer(serializers.Serializer):
    host = serializers.UUIDField()
    name = serializers.CharField()
    site = serializers.CharField()
    error = PlanErrorSerializer(allow_null=True, help_text="Why it would be refused.")
    plan = OperationPlanSerializer(allow_null=True, help_text="Null if it is refused, or the kind has no plans.")


class BatchDryRunSerializer(serializers.Serializer):
    """This is what a batch would do, going by Ironyard's records."""

    dry_run = serializers.BooleanField(default=True)
    kind = serializers.CharField()
    hosts = DryRunHostSerializer(many=True, help_text="All of its hosts, in their order.")
    refusals = DryRunHostSerializer(many=True, help_text="Those of them that would be refused.")
