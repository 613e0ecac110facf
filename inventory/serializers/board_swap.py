"""The serializer of a board swap."""

from typing import Any

from rest_framework import serializers

from inventory.machine.identity import SHARED_MACS
from inventory.machine.macs import parse_mac
from inventory.serializers.base import StrictSerializer

MAX_MACS = 64


class MacField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        try:
            mac = parse_mac(super().to_internal_value(data))
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        if not mac or mac in SHARED_MACS:
            raise serializers.ValidationError("This MAC does not identify one machine. Leave it out.")
        return mac


class BoardSwapSerializer(StrictSerializer):
    """What is left out stays as it is."""

    bmc_address = serializers.CharField(max_length=500, required=False, help_text="A Metal3 BMC URL.")
    bmc_username = serializers.CharField(max_length=255, required=False)
    bmc_password = serializers.CharField(max_length=1000, required=False, write_only=True, trim_whitespace=False)
    bmc_verify_tls = serializers.BooleanField(required=False)
    boot_mac = MacField(required=False, help_text="By default, the first of `macs`. Alone, it is the only MAC.")
    macs = serializers.ListField(
        child=MacField(),
        min_length=1,
        max_length=MAX_MACS,
        required=False,
        help_text="All the MACs that the machine has now, with those of cards that stayed.",
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if not attrs:
            raise serializers.ValidationError("Give the new BMC's address or credentials, or the new MACs.")
        if macs := [*filter(None, [attrs.get("boot_mac")]), *attrs.get("macs", [])]:
            return attrs | {"boot_mac": macs[0], "macs": list(dict.fromkeys(macs))}
        return attrs
