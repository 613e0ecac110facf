"""Serializers for operations and their steps."""

from typing import Any

from rest_framework import serializers

from inventory.models import Operation, OperationState, StepState
from inventory.policy.actions import ACTIONS, PUBLIC_ACTIONS
from inventory.serializers.base import ErrorField, StrictSerializer
from inventory.serializers.host_references import HostReference


def _use_a_known_kind() -> str:
    return f"Use one of {', '.join(PUBLIC_ACTIONS)}."


class KindField(serializers.ChoiceField):
    def __init__(self) -> None:
        super().__init__(list(ACTIONS), error_messages={"invalid_choice": _use_a_known_kind()})


class StepSerializer(serializers.Serializer):
    name = serializers.CharField()
    title = serializers.CharField()
    state = serializers.ChoiceField(StepState.choices)
    undo = serializers.BooleanField(help_text="Whether it ran because of a failure or a cancellation.")
    attempts = serializers.IntegerField()
    detail = serializers.CharField()
    error = serializers.CharField(help_text="Of the latest attempt that failed.")
    started_at = serializers.DateTimeField(allow_null=True)
    deadline = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)


class SubjectId(HostReference):
    def get_attribute(self, operation: Operation) -> Any:
        return operation.subject_id if operation.subject_type == self.field_name else None


class ClusterName(serializers.CharField):
    def get_attribute(self, operation: Operation) -> Any:
        return operation.subject_id if operation.subject_type == "cluster" else None


class OperationSerializer(StrictSerializer):
    null_as = {"params": {}}

    id = serializers.UUIDField(read_only=True)
    kind = KindField()
    host = SubjectId(required=False, allow_null=True, help_text="The host's id.")
    ironic = serializers.CharField(
        required=False, allow_null=True, help_text="The Ironic that it is asked of, or runs on."
    )
    cluster = ClusterName(required=False, allow_null=True, help_text="The cluster that it is asked of.")
    params = serializers.DictField(required=False, help_text="They depend on the kind. Secret ones are shown masked.")

    subject_name = serializers.CharField(read_only=True)
    site = serializers.CharField(read_only=True, allow_null=True)
    target = serializers.CharField(read_only=True, allow_null=True, help_text="The Ironic that hosts move to.")
    batch = serializers.UUIDField(
        source="own_batch_id",
        read_only=True,
        allow_null=True,
        help_text="Where a drain, failover or recovery lists its hosts.",
    )
    committed = serializers.BooleanField(read_only=True, help_text="Whether it is past its point of no return.")
    confirmed_by = serializers.CharField(read_only=True)
    state = serializers.ChoiceField(OperationState.choices, read_only=True)
    note = serializers.CharField(read_only=True, help_text="Why it is queued or waiting, or a remark on its end.")
    steps = StepSerializer(source="timeline", many=True, read_only=True)
    error = ErrorField()
    workflow_id = serializers.CharField(source="id", read_only=True)
    actor = serializers.CharField(read_only=True)
    reason = serializers.CharField(read_only=True, help_text="Why it was asked for: the `Ironyard-Reason` header.")
    created_at = serializers.DateTimeField(read_only=True)
    expires_at = serializers.DateTimeField(read_only=True, help_text="It fails if it has not started by then.")
    started_at = serializers.DateTimeField(read_only=True, allow_null=True)
    finished_at = serializers.DateTimeField(read_only=True, allow_null=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["kind"] not in PUBLIC_ACTIONS:
            raise serializers.ValidationError({"kind": _use_a_known_kind()})
        subject = ACTIONS[attrs["kind"]].subject
        if not attrs.get(subject):
            raise serializers.ValidationError({subject: "This field is required."})
        for other in ("host", "ironic", "cluster"):
            if other != subject and attrs.pop(other, None):
                raise serializers.ValidationError(
                    {other: f"{attrs['kind']} is asked of the {subject} alone. Options go in params."}
                )
        return attrs
