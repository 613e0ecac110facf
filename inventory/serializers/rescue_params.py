"""The `params` of the operations on a host that will not boot."""

from typing import Any

from rest_framework import serializers

from inventory.base.encryption import MASK
from inventory.serializers.base import SecretField, UrlField
from inventory.serializers.params import InMaintenanceParams, QuorumParams


class RescueParams(QuorumParams):
    password = SecretField(
        max_length=255,
        help_text="The password of the user `rescue`. By default it is a random one, which is never shown.",
    )

    def validate_password(self, password: str) -> str:
        if password == MASK:
            raise serializers.ValidationError("This is the mask that stands for a password. Give the password itself.")
        if not (password.strip() and password.isprintable()):
            raise serializers.ValidationError("Give a password of printable characters, or leave this out.")
        return password


class BootOnceParams(InMaintenanceParams):
    device = serializers.ChoiceField(
        ["setup", "network", "iso"],
        required=False,
        help_text="By default `iso` if there is a `url`, and otherwise `setup`.",
        error_messages={"invalid_choice": "Use setup, network or iso."},
    )
    url = SecretField(max_length=2000, help_text="The ISO's URL. It may be signed, so it is stored encrypted.")
    skip_checks = serializers.BooleanField(required=False, help_text="Attach the ISO without checking its URL first.")

    def validate_url(self, url: str) -> str:
        return UrlField().run_validation(url)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        device = attrs.get("device", "iso" if "url" in attrs else "setup")
        if device == "iso" and "url" not in attrs:
            raise serializers.ValidationError({"url": "Give the URL of the ISO."})
        if device != "iso" and "url" in attrs:
            raise serializers.ValidationError({"url": "Only an ISO has a URL. Leave this out, or boot from an ISO."})
        return attrs | {"device": device}
