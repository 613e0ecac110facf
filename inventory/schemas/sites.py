from string import Formatter

from rest_framework import serializers

from inventory.schemas.base import NameField, Schema

TEMPLATE_FIELDS = ("site", "hostname", "ip", "serial", "boot_mac", "node_uuid")


class SiteSchema(Schema):
    null_as = {"description": "", "worker_only_domains": []}

    name = NameField()
    description = serializers.CharField(max_length=200, required=False, allow_blank=True)
    name_template = serializers.CharField(max_length=200, required=False, help_text="Names discovered hosts.")
    failure_domains = serializers.SlugRelatedField(slug_field="name", many=True, read_only=True)  # type: ignore[var-annotated]
    worker_only_domains = serializers.ListField(
        child=NameField(), max_length=1000, required=False, help_text="Its domains that may hold no control plane."
    )

    def validate_name_template(self, template: str) -> str:
        known = ", ".join(f"{{{field}}}" for field in TEMPLATE_FIELDS)
        try:
            parts = list(Formatter().parse(template))
        except ValueError:
            raise serializers.ValidationError(f"The braces do not match. The fields are {known}.") from None
        for _, field, spec, conversion in parts:
            if field is not None and (field not in TEMPLATE_FIELDS or spec or conversion):
                raise serializers.ValidationError(f"A template may hold only text and {known}.")
        return template
