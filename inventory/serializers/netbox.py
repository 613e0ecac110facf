"""Serializers for NetBox sources and their syncs."""

import re
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rest_framework import serializers

from inventory.formats.netbox_devices import check_bmc_template
from inventory.models import NetBoxSource, Site, SyncState, WriteBack
from inventory.serializers.base import ByName, ErrorField, NameField, SecretField, StrictSerializer, UrlField
from inventory.serializers.imports import ImportReportSerializer

MAX_FILTERS = 20
# These shape NetBox's answer or pynetbox's call, and choose no device.
_NOT_FILTERS = {"limit", "offset", "start", "ordering", "brief", "fields", "omit", "exclude", "format", "export"}
_NOT_FILTERS |= {"page", "per_page", "strict_filters", "self"}


def filters_in(query: str) -> dict[str, list[str]]:
    """Return the values of each filter in a query string, or raise ValueError."""
    filters: dict[str, list[str]] = {}
    for key, value in parse_qsl(query, keep_blank_values=True):
        if not re.fullmatch(r"[A-Za-z]\w*", key, re.ASCII) or not value.strip() or not value.isprintable():
            raise ValueError("Write name=value for each filter, with & between them, as in site=ams&role=server.")
        if key in _NOT_FILTERS:
            raise ValueError(f"{key} chooses no devices. Leave it out.")
        filters.setdefault(key, []).append(value)
    if not 0 < len(filters) <= MAX_FILTERS:
        raise ValueError(f"Give 1 to {MAX_FILTERS} filters, as in site=ams&role=server.")
    return filters


class NetBoxSourceSerializer(StrictSerializer):
    null_as = {"bmc_username": "", "bmc_password": "", "write_back": []}

    name = NameField()
    site = ByName(Site)
    url = UrlField(max_length=500, help_text="NetBox's own address, as in https://netbox.example.com.")
    token = serializers.RegexField(
        r"^[!-~]+\Z",
        max_length=500,
        write_only=True,
        error_messages={"invalid": "Give the token alone, with no Bearer or Token before it."},
        help_text="Stored encrypted, and never shown again.",
    )
    filter = serializers.CharField(
        max_length=2000, help_text="The query of NetBox's list of devices, as in site=ams&role=server."
    )
    bmc_address = serializers.CharField(
        max_length=500,
        required=False,
        help_text="A template with {bmc_ip}, {name}, {serial}, {asset_tag}, or {cf_NAME} for a custom field. "
        "By default, redfish://{bmc_ip}.",
    )
    bmc_username = serializers.CharField(
        max_length=255, required=False, allow_blank=True, help_text="For hosts that have no BMC credentials."
    )
    bmc_password = SecretField()
    bmc_verify_tls = serializers.BooleanField(required=False, help_text="It is set along with the credentials.")
    sync_minutes = serializers.IntegerField(
        min_value=1, max_value=10_080, required=False, allow_null=True, help_text="If null, it syncs only on request."
    )
    write_back = serializers.ListField(
        child=serializers.ChoiceField(WriteBack.choices), max_length=len(WriteBack), required=False
    )
    synced_at = serializers.DateTimeField(
        read_only=True, allow_null=True, help_text="While it is null, the schedule waits for a sync on request."
    )

    def validate_url(self, url: str) -> str:
        if "?" in url or "#" in url or re.search(r"/dcim(/|$)", urlsplit(url).path):
            raise serializers.ValidationError("Give NetBox's own address. The query of a list goes in filter.")
        return re.sub(r"(?<!/)/api$", "", url.rstrip("/"))

    def validate_filter(self, query: str) -> str:
        try:
            filters_in(query := query.removeprefix("?"))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        return query

    def validate_bmc_address(self, template: str) -> str:
        try:
            return check_bmc_template(template)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def validate_write_back(self, chosen: list[str]) -> list[str]:
        return [each for each in WriteBack.values if each in chosen]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        errors, source = {}, self.instance
        has_password = bool(attrs.get("bmc_password", source and source.bmc_password_sealed))
        if bool(self.current(attrs, "bmc_username")) != has_password:
            errors["bmc_password"] = "Give both a user name and a password, or neither."
        if source:
            changed = {
                name for name in ("site", "url", "bmc_address") if self.current(attrs, name) != getattr(source, name)
            }
            if "site" in changed:
                errors["site"] = "A source stays in its site. Add another source."
            if "url" in changed and "token" not in attrs:
                errors["token"] = "The stored token is not sent to another URL. Give the token too."
            if changed - {"site"} and has_password and "bmc_password" not in attrs:
                errors["bmc_password"] = "The stored password is not sent to other BMCs. Give the password too."
        if errors:
            raise serializers.ValidationError(errors)
        return attrs


class SyncRequestSerializer(StrictSerializer):
    null_as = {"dry_run": False, "skip_errors": False, "overwrite": False, "plan": ""}

    source = ByName(NetBoxSource)  # type: ignore[assignment]
    dry_run = serializers.BooleanField(default=False, help_text="Report what would happen, and change nothing.")
    skip_errors = serializers.BooleanField(default=False, help_text="Take the good devices even if some are bad.")
    overwrite = serializers.BooleanField(default=False, help_text="Take NetBox's value for fields edited on a host.")
    plan = serializers.CharField(
        max_length=64, default="", allow_blank=True, help_text="A preview's. The sync fails if it would do otherwise."
    )


class SyncConflictSerializer(serializers.Serializer):
    host = serializers.CharField()
    field = serializers.CharField()
    netbox = serializers.JSONField()
    ironyard = serializers.JSONField(allow_null=True)


class SyncWriteSerializer(serializers.Serializer):
    host = serializers.CharField()
    field = serializers.CharField()
    value = serializers.CharField()
    written = serializers.BooleanField()


class SyncReportSerializer(ImportReportSerializer):
    plan = serializers.CharField()
    conflicts = SyncConflictSerializer(many=True, help_text="Both sides keep their values.")
    missing = serializers.ListField(child=serializers.CharField(), help_text="Hosts whose device has left the filter.")
    writes = SyncWriteSerializer(many=True, help_text="What is written back to NetBox.")


class NetBoxSyncSummarySerializer(SyncRequestSerializer):
    id = serializers.UUIDField(read_only=True)
    actor = serializers.CharField(read_only=True)
    state = serializers.ChoiceField(SyncState.choices, read_only=True)
    error = ErrorField()
    created_at = serializers.DateTimeField(read_only=True)
    finished_at = serializers.DateTimeField(read_only=True, allow_null=True)


class NetBoxSyncSerializer(NetBoxSyncSummarySerializer):
    report = SyncReportSerializer(read_only=True, allow_null=True, help_text="Null until NetBox has been read.")
