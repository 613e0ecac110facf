"""A saved view, as the API takes and shows it."""

from rest_framework import serializers

from inventory.serializers.base import StrictSerializer


class SavedViewSerializer(StrictSerializer):
    id = serializers.UUIDField(read_only=True)
    name = serializers.CharField(max_length=60)
    query = serializers.CharField(
        max_length=7000,
        allow_blank=True,
        help_text="The filters of `hosts/`, with `sort` and `columns`, such as `site=ams&columns=model`.",
    )
