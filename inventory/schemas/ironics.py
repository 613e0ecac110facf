import ssl
from contextlib import suppress
from ipaddress import IPv6Address
from typing import Any
from urllib.parse import urlsplit

from rest_framework import serializers

from inventory.encryption import MASK, masked
from inventory.models import Auth, DriftKind, Fencing, Ironic, IronicStatus, Site
from inventory.schemas.base import ByName, NameField, Schema, SecretField, UrlField


class StandbyOutlookSchema(serializers.Serializer):
    ready = serializers.BooleanField(help_text="Whether the standby could take every managed host today.")
    problems = serializers.ListField(child=serializers.CharField())


class LeaderlessGroupSchema(serializers.Serializer):
    conductor_group = serializers.CharField()
    hosts = serializers.IntegerField()
    live_groups = serializers.ListField(child=serializers.CharField(), help_text="Where `regroup/` can move them.")


class IronicSchema(Schema):
    null_as = dict.fromkeys(
        ("username", "password", "keystone_url", "keystone_project", "ca_certificate", "fencing_url"), ""
    ) | {"driver_info": {}}

    name = NameField()
    site = ByName(Site)
    url = UrlField(max_length=500)
    auth = serializers.ChoiceField(Auth.choices, required=False)
    username = serializers.CharField(max_length=255, required=False, allow_blank=True)
    password = SecretField()
    keystone_url = UrlField(max_length=500, required=False, allow_blank=True, help_text="Keystone's v3 endpoint.")
    keystone_project = serializers.CharField(
        max_length=255, required=False, allow_blank=True, help_text="Leave it empty for a system-scoped token."
    )
    keystone_domain = serializers.CharField(max_length=255, required=False, help_text="Of the user and the project.")
    ca_certificate = serializers.CharField(
        max_length=500_000,
        required=False,
        allow_blank=True,
        trim_whitespace=False,
        help_text="PEM. If given, no other authority is trusted.",
    )
    driver_info = serializers.DictField(
        required=False, help_text="Defaults for its nodes, such as deploy_iso. Secret values are shown masked."
    )
    accepts_hosts = serializers.BooleanField(required=False)
    max_operations = serializers.IntegerField(min_value=1, max_value=1000, required=False)
    poll_seconds = serializers.FloatField(min_value=0.1, max_value=86400, required=False)
    down_after_seconds = serializers.FloatField(min_value=1, max_value=30 * 86400, required=False)
    standby = ByName(Ironic, required=False, allow_null=True)
    fencing = serializers.ChoiceField(Fencing.choices, required=False)
    fencing_url = UrlField(
        max_length=2000,
        required=False,
        allow_blank=True,
        help_text="Its path and query are shown masked, so they may hold a token.",
    )
    auto_failover = serializers.BooleanField(required=False)

    status = serializers.ChoiceField(IronicStatus.choices, read_only=True)
    status_detail = serializers.CharField(read_only=True)
    stale = serializers.BooleanField(read_only=True)
    last_seen = serializers.DateTimeField(read_only=True, allow_null=True)
    api_version = serializers.CharField(read_only=True, allow_null=True, help_text="The newest that it offers.")
    drivers = serializers.ListField(child=serializers.CharField(), read_only=True)
    lost_database = serializers.BooleanField(read_only=True, help_text="All our nodes are gone from it. Recover it.")
    standby_readiness = StandbyOutlookSchema(source="outlook.standby", read_only=True, allow_null=True)
    groups_without_conductor = LeaderlessGroupSchema(source="outlook.groups", read_only=True, many=True, default=list)
    auto_failover_note = serializers.CharField(
        source="outlook.auto_failover", read_only=True, default="", help_text="Why automatic failover holds back."
    )

    def to_representation(self, ironic: Ironic) -> dict[str, Any]:
        shown = super().to_representation(ironic)
        return shown | {"driver_info": masked(shown["driver_info"]), "fencing_url": _masked_url(shown["fencing_url"])}

    def validate_url(self, text: str) -> str:
        url = urlsplit(text)
        if url.query or url.fragment:
            raise serializers.ValidationError("Give the API's root, with no query or fragment.")
        place = url.netloc.lower()
        if url.hostname and ":" in url.hostname:
            with suppress(ValueError):
                place = place.replace(url.hostname, str(IPv6Address(url.hostname)), 1)
        return f"{url.scheme}://{place}{url.path.rstrip('/').removesuffix('/v1')}"

    def validate_ca_certificate(self, pem: str) -> str:
        if "PRIVATE KEY" in pem:
            raise serializers.ValidationError("This holds a private key. Give the authority's certificate alone.")
        try:
            if pem:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        except (ssl.SSLError, TypeError, ValueError):
            raise serializers.ValidationError("This is not a PEM certificate. Give its text, not a path.") from None
        return pem

    def validate_driver_info(self, info: dict[str, Any]) -> dict[str, Any]:
        # A client that sends back what it read means to keep the secrets.
        stored = self.instance.driver_info if self.instance else {}
        for key, value in info.items():
            if value == MASK and key not in stored:
                raise serializers.ValidationError(f"{key} is a mask. Give the real value.")
            if isinstance(value, dict | list):
                raise serializers.ValidationError(f"{key} must be text, a number, true or false.")
        return {key: stored[key] if value == MASK else value for key, value in info.items()}

    def validate_fencing_url(self, url: str) -> str:
        stored = self.instance.fencing_url if self.instance else ""
        if url == _masked_url(stored):
            return stored
        if MASK in url:
            raise serializers.ValidationError("This holds a mask. To change any part of it, give the whole URL.")
        return url

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        errors = {}
        auth = self.current(attrs, "auth", Auth.NONE)
        needed = {Auth.HTTP_BASIC: ("username", "password"), Auth.KEYSTONE: ("username", "password", "keystone_url")}
        for field in needed.get(auth, ()):
            if not self.current(attrs, field):
                errors[field] = f"This is needed when auth is {auth}."
        if self.current(attrs, "fencing") == Fencing.WEBHOOK and not self.current(attrs, "fencing_url"):
            errors["fencing_url"] = "This is needed when fencing is webhook."
        if self.instance and attrs.get("standby") == self.instance:
            errors["standby"] = "An Ironic cannot be its own standby."
        if errors:
            raise serializers.ValidationError(errors)
        return attrs


def _masked_url(text: str) -> str:
    url = urlsplit(text)
    return f"{url.scheme}://{url.netloc}/{MASK}" if url.path.strip("/") or url.query else text


class ConductorSchema(Schema):
    ironic = serializers.CharField(source="ironic.name", read_only=True)
    hostname = serializers.CharField(read_only=True)
    conductor_group = serializers.CharField(read_only=True)
    alive = serializers.BooleanField(read_only=True)
    drivers = serializers.ListField(child=serializers.CharField(), read_only=True)
    stale = serializers.BooleanField(source="ironic.stale", read_only=True)


class DriftSchema(Schema):
    ironic = serializers.CharField(source="ironic.name", read_only=True)
    node_uuid = serializers.UUIDField(read_only=True)
    kind = serializers.ChoiceField(DriftKind.choices, read_only=True)
    host = serializers.UUIDField(source="host_id", read_only=True)
    detail = serializers.CharField(read_only=True)
    since = serializers.DateTimeField(read_only=True)


class HostReadinessSchema(serializers.Serializer):
    host = serializers.UUIDField(source="host.pk")
    name = serializers.CharField(source="host.name")
    problems = serializers.ListField(child=serializers.CharField())


class ReadinessSchema(StandbyOutlookSchema):
    target = serializers.CharField(allow_null=True)
    movable = serializers.IntegerField(help_text="How many managed hosts the target could take.")
    watched = serializers.IntegerField(help_text="How many nodes are someone else's, and stay behind.")
    blocked = HostReadinessSchema(many=True)


class RegroupSchema(Schema):
    conductor_group = serializers.CharField(
        allow_blank=True, help_text="The group to leave. Empty is the default group."
    )
    to = serializers.CharField(allow_blank=True)
