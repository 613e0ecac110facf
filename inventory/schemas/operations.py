from typing import Any

from rest_framework import serializers

from inventory.actions import ACTIONS
from inventory.models import Operation, OperationState, StepState
from inventory.schemas.base import ErrorField, Schema


class StepSchema(serializers.Serializer):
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


class SubjectId(serializers.UUIDField):
    def get_attribute(self, operation: Operation) -> Any:
        return operation.subject_id if operation.subject_type == self.field_name else None


class OperationSchema(Schema):
    null_as = {"params": {}}

    id = serializers.UUIDField(read_only=True)
    kind = serializers.ChoiceField(
        list(ACTIONS), error_messages={"invalid_choice": f"Use one of {', '.join(ACTIONS)}."}
    )
    host = SubjectId(help_text="The host's id.")
    params = serializers.DictField(required=False, help_text="They depend on the kind. Secret ones are shown masked.")

    subject_name = serializers.CharField(read_only=True)
    site = serializers.CharField(read_only=True, allow_null=True)
    ironic = serializers.CharField(read_only=True, allow_null=True, help_text="Where it runs.")
    state = serializers.ChoiceField(OperationState.choices, read_only=True)
    note = serializers.CharField(read_only=True, help_text="Why it is queued or waiting, or a remark on its end.")
    steps = StepSchema(many=True, read_only=True)
    error = ErrorField()
    workflow_id = serializers.CharField(source="id", read_only=True)
    actor = serializers.CharField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)
    expires_at = serializers.DateTimeField(read_only=True, help_text="It fails if it has not started by then.")
    started_at = serializers.DateTimeField(read_only=True, allow_null=True)
    finished_at = serializers.DateTimeField(read_only=True, allow_null=True)
