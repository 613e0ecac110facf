"""How a rollout drains Nodes. The options are those of `kubectl drain`."""

from rest_framework import serializers

from inventory.serializers.base import StrictSerializer

DRAIN_SECONDS = 1800


class DrainSerializer(StrictSerializer):
    force = serializers.BooleanField(
        required=False, help_text="Also evict pods that have no controller. Nothing starts them again."
    )
    delete_emptydir_data = serializers.BooleanField(
        required=False, help_text="Also evict pods that have an emptyDir volume. Its data is lost."
    )
    timeout_seconds = serializers.IntegerField(
        required=False,
        min_value=60,
        max_value=86400,
        help_text=f"A host fails, untouched, if its Node is not drained in this time. The default is {DRAIN_SECONDS}.",
    )
