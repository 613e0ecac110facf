"""Serializers for Ironics, their conductors and drift, and their standby's readiness."""

import ssl
from contextlib import suppress
from ipaddress import IPv6Address
from typing import Any, ClassVar
from urllib.parse import urlsplit

from django.utils import timezone
from rest_framework import serializers

from inventory.base.encryption import MASK, has_mask, masked
from inventory.formats import client_certificates
from inventory.models import Auth, DriftKind, Fencing, Ironic, IronicStatus, Site, StandbyMode
from inventory.models.ironics import AccessProblem, LinkProblem
from inventory.serializers.base import ByName, NameField, SecretField, StrictSerializer, UrlField

_NEEDED_FOR = {
    Auth.HTTP_BASIC: ("username", "password"),
    Auth.KEYSTONE: ("username", "password", "keystone_url"),
    Auth.APPLICATION_CREDENTIAL: ("application_credential_id", "application_credential_secret", "keystone_url"),
}


class WarmCopyCountSerializer(serializers.Serializer):
    hosts = serializers.IntegerField(help_text="How many hosts should have a copy.")
    current = serializers.IntegerField(help_text="How many have a current one. A move builds the others' nodes anew.")


class StandbyOutlookSerializer(serializers.Serializer):
    ready = serializers.BooleanField(help_text="Whether the standby could take every managed host today.")
    problems = serializers.ListField(child=serializers.CharField())
    not_checked = serializers.IntegerField(
        required=False, help_text="How many hosts have no known problem, and have not passed a drill."
    )
    warm_copies = WarmCopyCountSerializer(required=False, help_text="It is left out unless the standby is warm.")


class LeaderlessGroupSerializer(serializers.Serializer):
    conductor_group = serializers.CharField()
    hosts = serializers.IntegerField()
    live_groups = serializers.ListField(child=serializers.CharField(), help_text="Where `regroup/` can move them.")


class IronicSerializer(StrictSerializer):
    null_as: ClassVar[dict[str, Any]] = {"driver_info": {}} | dict.fromkeys(
        (
            "username",
            "password",
            "keystone_url",
            "keystone_project",
            "application_credential_id",
            "application_credential_secret",
            "ca_certificate",
            "client_certificate",
            "client_key",
            "network_interface",
            "fencing_url",
        ),
        "",
    )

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
    application_credential_id = serializers.CharField(max_length=255, required=False, allow_blank=True)
    application_credential_secret = SecretField()
    ca_certificate = serializers.CharField(
        max_length=500_000,
        required=False,
        allow_blank=True,
        trim_whitespace=False,
        help_text="PEM. If given, no other authority is trusted.",
    )
    client_certificate = SecretField(
        100_000, help_text="PEM, presented to the Ironic and its Keystone. Clearing it also clears `client_key`."
    )
    client_key = SecretField(100_000, help_text="PEM, with no passphrase.")
    client_certificate_expires = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="It is null if there is no client certificate."
    )
    driver_info = serializers.DictField(
        required=False, help_text="Defaults for its nodes, such as deploy_iso. Secret values are shown masked."
    )
    network_interface = NameField(
        required=False,
        allow_blank=True,
        help_text="For its managed nodes that have no VIF, such as noop. If empty, Ironyard chooses none.",
    )
    accepts_hosts = serializers.BooleanField(required=False)
    max_operations = serializers.IntegerField(min_value=1, max_value=1000, required=False)
    poll_seconds = serializers.FloatField(min_value=0.1, max_value=86400, required=False)
    down_after_seconds = serializers.FloatField(min_value=1, max_value=30 * 86400, required=False)
    standby = ByName(Ironic, required=False, allow_null=True)
    standby_mode = serializers.ChoiceField(
        StandbyMode.choices,
        required=False,
        help_text="With `warm`, its standby holds a copy of each host's node. It has no effect without a standby.",
    )
    fencing = serializers.ChoiceField(Fencing.choices, required=False)
    fencing_url = UrlField(
        max_length=2000,
        required=False,
        allow_blank=True,
        help_text="Its path and query are shown masked, so they may hold a token.",
    )
    auto_failover = serializers.BooleanField(required=False)
    drill_interval_hours = serializers.IntegerField(
        min_value=1,
        max_value=366 * 24,
        required=False,
        allow_null=True,
        help_text="A Temporal schedule drills a failover to its standby this often. With null, there is none.",
    )

    status = serializers.ChoiceField(IronicStatus.choices, read_only=True)
    status_detail = serializers.CharField(read_only=True)
    stale = serializers.BooleanField(read_only=True)
    last_seen = serializers.DateTimeField(read_only=True, allow_null=True)
    api_version = serializers.CharField(read_only=True, allow_null=True, help_text="The newest that it offers.")
    drivers = serializers.ListField(child=serializers.CharField(), read_only=True)
    lost_database = serializers.BooleanField(read_only=True, help_text="All our nodes are gone from it. Recover it.")
    access_problem = serializers.ChoiceField(
        AccessProblem.choices, read_only=True, allow_blank=True, help_text="It is alive, and cannot be used."
    )
    link_problem = serializers.ChoiceField(
        LinkProblem.choices, read_only=True, allow_blank=True, help_text="Its site's proxy keeps Ironyard from it."
    )
    former_urls = serializers.ListField(
        child=serializers.CharField(), read_only=True, help_text="Its earlier URLs, until its nodes are seen at `url`."
    )
    empty_at_new_url = serializers.BooleanField(read_only=True, help_text="Our nodes are not at its changed URL.")
    standby_readiness = StandbyOutlookSerializer(source="assessment.standby", read_only=True, allow_null=True)
    groups_without_conductor = LeaderlessGroupSerializer(
        source="assessment.groups", read_only=True, many=True, default=list
    )
    auto_failover_note = serializers.CharField(
        source="assessment.auto_failover", read_only=True, default="", help_text="Why automatic failover holds back."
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
            if has_mask(value) and value not in (MASK, stored.get(key)):
                raise serializers.ValidationError(f"{key} holds a mask. Give the whole of the real value.")
            if isinstance(value, dict | list):
                raise serializers.ValidationError(f"{key} must be text, a number, true or false.")
        return {key: stored[key] if value == MASK else value for key, value in info.items()}

    def validate_network_interface(self, name: str) -> str:
        """Refuse an interface that the Ironic does not offer.

        Until it has answered, any name passes, and routing checks it.
        """
        offered = self.instance.network_interfaces if self.instance else []
        if self.instance and name and offered and name not in (*offered, self.instance.network_interface):
            raise serializers.ValidationError(
                f"{self.instance} does not offer this network interface. Choose {' or '.join(offered)}, or add it to "
                "its enabled_network_interfaces."
            )
        return name

    def validate_fencing_url(self, url: str) -> str:
        stored = self.instance.fencing_url if self.instance else ""
        if url == _masked_url(stored):
            return stored
        if MASK in url:
            raise serializers.ValidationError("This holds a mask. To change any part of it, give the whole URL.")
        return url

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        errors = {}
        if "client_certificate" in attrs or "client_key" in attrs:
            attrs |= self._client_identity(attrs)
        urls = (self.current(attrs, "url", ""), self.current(attrs, "keystone_url", ""))
        if self.current(attrs, "client_certificate_expires") and all(urlsplit(url).scheme != "https" for url in urls):
            errors["url"] = "A client certificate needs TLS. Give an https:// URL, or remove the certificate."
        auth = self.current(attrs, "auth", Auth.NONE)
        if self.instance and auth != self.instance.auth:
            # The console hides the field of a secret that is no longer used, so nobody could remove it there.
            if auth == Auth.APPLICATION_CREDENTIAL:
                attrs["password"] = ""
            else:
                attrs["application_credential_secret"] = ""
        for field in _NEEDED_FOR.get(auth, ()):
            if not self.current(attrs, field):
                errors[field] = f"This is needed with {Auth(auth).label} authentication."
        if self.current(attrs, "fencing") == Fencing.WEBHOOK and not self.current(attrs, "fencing_url"):
            errors["fencing_url"] = "This is needed with webhook fencing."
        if self.instance and attrs.get("standby") == self.instance:
            errors["standby"] = "An Ironic cannot be its own standby."
        if attrs.get("drill_interval_hours") and not self.current(attrs, "standby"):
            errors["drill_interval_hours"] = "A scheduled drill needs a standby. Set one, or leave this empty."
        if errors:
            raise serializers.ValidationError(errors)
        return attrs

    def _client_identity(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """Return the certificate, its key and its expiry. A renewed certificate may keep the stored key."""
        certificate = self.current(attrs, "client_certificate", "")
        if not certificate:
            if attrs.get("client_key"):
                raise serializers.ValidationError({"client_certificate": "This is needed with a client key."})
            return {"client_certificate": "", "client_key": "", "client_certificate_expires": None}
        try:
            chain = client_certificates.read_chain(certificate)
        except ValueError as error:
            raise serializers.ValidationError({"client_certificate": str(error)}) from None
        if (expires := chain[0].not_valid_after_utc) < timezone.now():
            raise serializers.ValidationError({"client_certificate": f"It expired on {expires:%Y-%m-%d}. Renew it."})
        # One file often holds both the certificate and its key.
        is_bundle = "PRIVATE KEY" in certificate and not attrs.get("client_key")
        if not (pem := certificate if is_bundle else self.current(attrs, "client_key")):
            raise serializers.ValidationError({"client_key": "This is needed with a client certificate."})
        try:
            key = client_certificates.read_key(pem, chain[0])
        except ValueError as error:
            raise serializers.ValidationError({"client_key": str(error)}) from None
        return {
            "client_certificate": client_certificates.chain_text(chain),
            "client_key": client_certificates.key_text(key),
            "client_certificate_expires": expires,
        }


def _masked_url(text: str) -> str:
    url = urlsplit(text)
    return f"{url.scheme}://{url.netloc}/{MASK}" if url.path.strip("/") or url.query else text


class ConductorSerializer(StrictSerializer):
    ironic = serializers.CharField(source="ironic.name", read_only=True)
    hostname = serializers.CharField(read_only=True)
    conductor_group = serializers.CharField(read_only=True)
    alive = serializers.BooleanField(read_only=True, help_text="Whether Ironic gives it nodes.")
    alive_changed_at = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="When it was last seen to stop or to return."
    )
    drivers = serializers.ListField(child=serializers.CharField(), read_only=True)
    stale = serializers.BooleanField(source="ironic.stale", read_only=True)


class DriftSerializer(StrictSerializer):
    ironic = serializers.CharField(source="ironic.name", read_only=True)
    node_uuid = serializers.UUIDField(read_only=True)
    kind = serializers.ChoiceField(DriftKind.choices, read_only=True)
    host = serializers.UUIDField(source="host_id", read_only=True)
    detail = serializers.CharField(read_only=True)
    since = serializers.DateTimeField(read_only=True)


class HostReadinessSerializer(serializers.Serializer):
    host = serializers.UUIDField(source="host.pk")
    name = serializers.CharField(source="host.name")
    problems = serializers.ListField(child=serializers.CharField())


class UncheckedHostSerializer(serializers.Serializer):
    host = serializers.UUIDField(source="pk")
    name = serializers.CharField()


class ReadinessDrillSerializer(serializers.Serializer):
    operation = serializers.UUIDField(source="operation.pk")
    finished_at = serializers.DateTimeField()
    seconds = serializers.FloatField()
    passed = serializers.IntegerField()
    failed = serializers.IntegerField()


class ReadinessWarningSerializer(serializers.Serializer):
    text = serializers.CharField()
    hosts = serializers.IntegerField(help_text="How many hosts it applies to.")


class HostWithoutCopySerializer(serializers.Serializer):
    host = serializers.UUIDField()
    name = serializers.CharField()
    problem = serializers.CharField()


class WarmReadinessSerializer(WarmCopyCountSerializer):
    not_current = HostWithoutCopySerializer(many=True, source="without", help_text="The hosts with no current copy.")


class ReadinessSerializer(StandbyOutlookSerializer):
    target = serializers.CharField(allow_null=True)
    movable = serializers.IntegerField(help_text="How many managed hosts the target could take.")
    watched = serializers.IntegerField(help_text="How many nodes are someone else's, and stay behind.")
    blocked = HostReadinessSerializer(many=True)
    unchecked = UncheckedHostSerializer(many=True, help_text="The hosts that `not_checked` counts.")
    last_drill = ReadinessDrillSerializer(allow_null=True, help_text="The latest drill to this target.")
    warnings = ReadinessWarningSerializer(many=True, source="counted_warnings", help_text="They stop no move.")
    warm_copies = WarmReadinessSerializer(allow_null=True, help_text="Null unless the target is its warm standby.")


class RegroupSerializer(StrictSerializer):
    conductor_group = serializers.CharField(
        allow_blank=True, help_text="The group to leave. Empty is the default group."
    )
    to = serializers.CharField(allow_blank=True)
