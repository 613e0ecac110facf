"""Serializers for reading a cluster's templates back."""

from rest_framework import serializers

from inventory.serializers.base import StrictSerializer

MAX_VERSION = 2**31 - 1


class TemplatesRequestSerializer(StrictSerializer):
    version = serializers.IntegerField(
        min_value=1, max_value=MAX_VERSION, required=False, help_text="By default, the present one."
    )
    compare_with = serializers.IntegerField(
        min_value=1, max_value=MAX_VERSION, required=False, help_text="Such as a machine's `template_version`."
    )


class TemplatesSerializer(serializers.Serializer):
    version = serializers.IntegerField()
    versions = serializers.ListField(child=serializers.IntegerField(), help_text="Those that are kept, newest first.")
    templates = serializers.DictField(child=serializers.CharField(), help_text="The text of each that is set.")
    variables = serializers.ListField(child=serializers.CharField(), help_text="Their names. No value is ever shown.")
    render_templates = serializers.BooleanField()
    api_vip = serializers.CharField()
    differences = serializers.DictField(
        child=serializers.CharField(),
        allow_null=True,
        help_text="With `compare_with`: for each that differs, a unified diff from that version to this.",
    )
