"""Serializers for rollouts, their waves and hosts, and their dry runs."""

from datetime import datetime
from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from inventory.models import Approval, HostStage, OperationState, Rollout, RolloutHostState, WavesBy, WaveStage
from inventory.policy.actions import HOST_ACTIONS, kinds_where
from inventory.policy.rollouts import estimate
from inventory.serializers.base import ErrorField, StrictSerializer
from inventory.serializers.configure_params import PlanErrorSerializer
from inventory.serializers.drains import DrainSerializer
from inventory.serializers.host_references import HostReference, SelectorField
from inventory.serializers.hosts import MAX_HOSTS_A_REQUEST, HostIds
from inventory.serializers.rollout_options import HttpCheckSerializer, WindowSerializer, http_check_shown

MAX_SOAK_SECONDS = 7 * 24 * 3600
_OPTIONAL = ("window", "http_check", "drain")


def rollout_kinds() -> list[str]:
    return kinds_where(lambda action: action.rolls_out, HOST_ACTIONS)


@extend_schema_field({"oneOf": [{"type": "string", "enum": Approval.values}, {"type": "boolean"}]})
class ApprovalField(serializers.Field):
    """This field takes when a rollout waits for a person. `true` is the most careful choice."""

    def to_internal_value(self, data: Any) -> str:
        if isinstance(data, bool):
            return Approval.EACH_WAVE.value if data else Approval.NEVER.value
        if data not in Approval.values:
            raise serializers.ValidationError("Use never, canary or each_wave. true means each_wave, and false never.")
        return str(data)

    def to_representation(self, value: str) -> str:
        return str(value)


class RolloutOptionsSerializer(StrictSerializer):
    """These options set the pace of a rollout, whatever it does."""

    canary = serializers.IntegerField(
        min_value=0, max_value=MAX_HOSTS_A_REQUEST, default=1, help_text="How many hosts go first, as their own wave."
    )
    by = serializers.ChoiceField(
        WavesBy.values,
        default=WavesBy.FAILURE_DOMAIN.value,
        error_messages={"invalid_choice": "Use failure_domain or site."},
        help_text="What makes a wave.",
    )
    max_unavailable = serializers.IntegerField(
        min_value=1, max_value=1000, default=1, help_text="How many of its hosts may be down, for whatever reason."
    )
    max_failures = serializers.IntegerField(
        min_value=0, max_value=1_000_000, default=0, help_text="It pauses once more hosts than this have failed."
    )
    soak_seconds = serializers.IntegerField(
        min_value=0, max_value=MAX_SOAK_SECONDS, default=0, help_text="How long it waits after each wave."
    )
    approve = ApprovalField(default=Approval.NEVER.value, help_text="When it waits for a POST to `confirm/`.")
    window = WindowSerializer(required=False, allow_null=True, help_text="When hosts may start. By default, always.")
    http_check = HttpCheckSerializer(required=False, allow_null=True, help_text="A further check of each gate.")
    drain = DrainSerializer(required=False, allow_null=True, help_text="How Kubernetes Nodes are drained.")
    dry_run = serializers.BooleanField(
        required=False, write_only=True, help_text="Answer 200 with the waves and the refused hosts, and store nothing."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["approve"] == Approval.CANARY and not attrs["canary"]:
            raise serializers.ValidationError({"approve": "There is no canary to approve. Give one, or use each_wave."})
        return {name: value for name, value in attrs.items() if value or name not in (*_OPTIONAL, "dry_run")}


class RolloutRequestSerializer(RolloutOptionsSerializer):
    null_as = {"params": {}}

    kind = serializers.CharField(help_text=f"One of {', '.join(rollout_kinds())}.")
    params = serializers.DictField(required=False, help_text="As for one operation of the kind.")
    hosts = HostIds(required=False)
    selector = SelectorField(required=False)
    cluster = serializers.CharField(
        max_length=63, required=False, help_text="In place of `hosts`: its control plane one at a time, then workers."
    )

    def validate_kind(self, kind: str) -> str:
        if kind not in rollout_kinds():
            instead = f"{kind} does not go in waves, so ask for a batch of it. " if kind in HOST_ACTIONS else ""
            raise serializers.ValidationError(f"{instead}Use one of {', '.join(rollout_kinds())}.")
        return kind

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if sum(name in attrs for name in ("hosts", "selector", "cluster")) != 1:
            raise serializers.ValidationError({"hosts": "Give exactly one of hosts, selector and cluster."})
        return super().validate(attrs)


class SkipSerializer(StrictSerializer):
    host = HostReference(help_text="The host's id or name.")


class GateCheckSerializer(serializers.Serializer):
    name = serializers.CharField()
    result = serializers.CharField(help_text="passed, failed, waiting or not_checked.")
    detail = serializers.CharField()


class _WaveLocationSerializer(serializers.Serializer):
    number = serializers.IntegerField(help_text="The first is 1.")
    name = serializers.CharField()
    canary = serializers.BooleanField()
    control_plane = serializers.BooleanField(help_text="Whether it is one machine of a cluster's control plane.")
    site = serializers.CharField(allow_null=True, help_text="Null if its hosts are in several.")
    failure_domain = serializers.CharField(allow_null=True, help_text="Null unless all its hosts are in one.")


class WaveSerializer(_WaveLocationSerializer):
    state = serializers.ChoiceField(OperationState.choices)
    stage = serializers.ChoiceField(WaveStage.choices)
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="Its hosts by state.")
    gate = GateCheckSerializer(many=True, help_text="Empty until its gate has been checked.")
    soak_until = serializers.DateTimeField(allow_null=True)
    approved_by = serializers.CharField()
    started_at = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)


class RolloutSummarySerializer(serializers.Serializer):
    """An event holds this much of a rollout, so that its size does not grow with the fleet."""

    id = serializers.UUIDField()
    kind = serializers.CharField()
    params = serializers.DictField()
    selector = serializers.CharField(help_text="Empty unless a selector chose its hosts.")
    cluster = serializers.CharField(allow_null=True)
    updates_cluster = serializers.BooleanField()
    canary = serializers.IntegerField()
    by = serializers.ChoiceField(WavesBy.values)
    max_unavailable = serializers.IntegerField()
    max_failures = serializers.IntegerField()
    soak_seconds = serializers.IntegerField()
    approve = serializers.ChoiceField(Approval.values)
    window = serializers.SerializerMethodField()
    http_check = serializers.SerializerMethodField()
    drain = serializers.DictField(help_text="As the request gave it.")

    state = serializers.ChoiceField(OperationState.choices, help_text="It is `waiting` while it needs a person.")
    cancelling = serializers.SerializerMethodField(help_text="It was cancelled, and its open work has yet to end.")
    waits_for = serializers.CharField(help_text="A code for what holds it up, such as `approval`, or empty.")
    note = serializers.CharField(help_text="The cause of its wait or its end.")
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="Its hosts by state.")
    workflow_id = serializers.CharField(help_text="Its workflow in Temporal.")
    actor = serializers.CharField()
    reason = serializers.CharField(help_text="Why it was asked for: the `Ironyard-Reason` header.")
    created_at = serializers.DateTimeField()
    started_at = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)

    @extend_schema_field(WindowSerializer(allow_null=True))
    def get_window(self, rollout: Rollout) -> dict[str, Any] | None:
        return rollout.window or None

    @extend_schema_field(HttpCheckSerializer(allow_null=True))
    def get_http_check(self, rollout: Rollout) -> dict[str, Any] | None:
        return http_check_shown(rollout.http_check)

    def get_cancelling(self, rollout: Rollout) -> bool:
        return rollout.is_open and rollout.ending == OperationState.CANCELLED


class RolloutSerializer(RolloutSummarySerializer):
    waves = WaveSerializer(many=True, source="shown_waves")
    estimated_end = serializers.SerializerMethodField(
        help_text="If no person holds it up from now on. Null until a host has succeeded, and once it is ending."
    )

    def get_estimated_end(self, rollout: Rollout) -> datetime | None:
        end = estimate.estimated_end(rollout, rollout.shown_waves, timezone.now())
        return end and end.replace(microsecond=0)


class RolloutHostSerializer(serializers.Serializer):
    host = serializers.UUIDField(source="subject_id")
    name = serializers.CharField(source="subject_name")
    wave = serializers.IntegerField(source="wave.number", allow_null=True, help_text="Null if it was refused at once.")
    state = serializers.ChoiceField(RolloutHostState.choices)
    stage = serializers.ChoiceField(HostStage.choices)
    cordoned = serializers.BooleanField(help_text="Whether its Node has a cordon that this rollout set.")
    node = serializers.CharField(source="drain.node", allow_null=True, help_text="Null unless a drain has begun.")
    node_note = serializers.CharField(source="drain.note", default="", help_text="Why its Node stays cordoned.")
    operation = serializers.UUIDField(source="operation_id", allow_null=True)
    error = ErrorField()
    started_at = serializers.DateTimeField(allow_null=True, help_text="When it last left `pending`.")
    returned_at = serializers.DateTimeField(allow_null=True, help_text="When it was back, if it succeeded.")


class PlannedHostSerializer(serializers.Serializer):
    host = serializers.UUIDField(source="pk")
    name = serializers.CharField()


class PlannedWaveSerializer(_WaveLocationSerializer):
    hosts = PlannedHostSerializer(many=True)


class RolloutRefusalSerializer(serializers.Serializer):
    host = serializers.UUIDField(source="host.pk")
    name = serializers.CharField(source="host.name")
    error = PlanErrorSerializer()


class RolloutPlanSerializer(serializers.Serializer):
    """A dry run shows what the same request would do."""

    kind = serializers.CharField(source="action.kind")
    waves = PlannedWaveSerializer(many=True)
    refused = RolloutRefusalSerializer(many=True, help_text="The hosts that it would leave alone.")
