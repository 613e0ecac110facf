"""Serializers for webhooks and their deliveries."""

from rest_framework import serializers

from inventory.models import DeliveryState, Topic
from inventory.serializers.base import NameField, StrictSerializer, UrlField


class WebhookSerializer(StrictSerializer):
    name = NameField()
    url = UrlField(write_only=True, max_length=2000, help_text="Stored encrypted, and never shown again.")
    topics = serializers.ListField(
        child=serializers.ChoiceField(Topic.choices), min_length=1, required=False, help_text="By default, all."
    )
    enabled = serializers.BooleanField(required=False, help_text="While false, nothing is queued or sent.")

    receiver = serializers.CharField(read_only=True, help_text="The URL's scheme, host and port.")

    def validate_topics(self, topics: list[str]) -> list[str]:
        return [topic for topic in Topic.values if topic in topics]


class CreatedWebhookSerializer(WebhookSerializer):
    secret = serializers.CharField(read_only=True, help_text="It signs each message, and is shown only this once.")


class DeliverySerializer(serializers.Serializer):
    id = serializers.UUIDField(help_text="Sent as `webhook-id`.")
    type = serializers.CharField()
    summary = serializers.CharField()
    state = serializers.ChoiceField(DeliveryState.choices)
    attempts = serializers.IntegerField()
    detail = serializers.CharField(help_text="How the latest attempt ended.")
    created_at = serializers.DateTimeField()
    next_attempt_at = serializers.DateTimeField(allow_null=True)
    finished_at = serializers.DateTimeField(allow_null=True)


class RequeuedSerializer(serializers.Serializer):
    queued = serializers.IntegerField()
