"""Serializers for networks, their addresses, and a host's interfaces."""

from ipaddress import ip_address, ip_network
from typing import Any

from rest_framework import serializers

from inventory.machine.interfaces import (
    MAX_DNS_SERVERS,
    MAX_INTERFACES,
    MAX_VLAN,
    Interface,
    parse_dns,
    parse_gateway,
    parse_interfaces,
    parse_ip,
)
from inventory.models import Network, Site
from inventory.serializers.base import ByName, NameField, StrictSerializer

# The largest whole number that every reader of JSON keeps exactly. An IPv6 network has more addresses.
MOST_COUNTED = 2**53 - 1


class InterfacesField(serializers.ListField):
    child = serializers.DictField()

    def __init__(self, **options: Any) -> None:
        help_text = (
            "Each has `name` and `type` (ethernet, bond, vlan or infiniband), and may have `mac`, `mtu`, `members`, "
            "`bond_mode`, `parent`, `vlan`, `client_id` and `addresses`. An address is `{address, gateway, dns}`, "
            "`{network}` or `{dhcp: true}`. An edit replaces the whole list."
        )
        super().__init__(max_length=MAX_INTERFACES, help_text=help_text, **options)

    def to_internal_value(self, data: Any) -> list[Interface]:
        try:
            return parse_interfaces(data)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def to_representation(self, interfaces: Any) -> list[Interface]:
        # They are stored in this form.
        return interfaces


class RangeField(serializers.CharField):
    """This field takes `FIRST-LAST`, a list of the two, or an object with `start` and `end`."""

    def to_internal_value(self, data: Any) -> str:
        if isinstance(data, dict) and data.keys() == {"start", "end"}:
            data = [data["start"], data["end"]]
        ends = data.split("-", 2) if isinstance(data, str) else data
        if not isinstance(ends, list) or len(ends) != 2:
            raise serializers.ValidationError("Give the first and the last address, as in 192.0.2.10-192.0.2.99.")
        try:
            first, last = map(parse_ip, ends)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        if first.version != last.version or int(first) > int(last):
            raise serializers.ValidationError("Give two addresses of one family, with the lower one first.")
        return f"{first}-{last}"


class NetworkSerializer(StrictSerializer):
    null_as = {"dns": []}

    name = NameField()
    site = ByName(Site)
    cidr = serializers.CharField(max_length=60, help_text="An IPv4 or IPv6 subnet, such as `192.0.2.0/24`.")
    failure_domain = NameField(
        required=False, allow_null=True, allow_blank=True, help_text="Only its hosts may use it."
    )
    vlan = serializers.IntegerField(min_value=1, max_value=MAX_VLAN, required=False, allow_null=True)
    gateway = serializers.CharField(max_length=60, required=False, allow_null=True, allow_blank=True)
    dns = serializers.ListField(child=serializers.CharField(max_length=60), max_length=MAX_DNS_SERVERS, required=False)
    range = RangeField(
        required=False, allow_null=True, allow_blank=True, help_text="`FIRST-LAST`. By default, the whole subnet."
    )
    used = serializers.SerializerMethodField(help_text="The addresses in the subnet that hosts have.")
    free = serializers.SerializerMethodField(help_text=f"The addresses left to give, up to {MOST_COUNTED}.")

    def get_used(self, network: Network) -> int:
        return len(network.used_ips)

    def get_free(self, network: Network) -> int:
        return min(network.free, MOST_COUNTED)

    def validate_cidr(self, cidr: str) -> str:
        try:
            subnet = ip_network(cidr if "/" in cidr and "%" not in cidr else "", strict=False)
            parse_ip(str(subnet.network_address))
        except ValueError:
            raise serializers.ValidationError("Give a unicast subnet with its prefix, such as 192.0.2.0/24.") from None
        if subnet.is_loopback:
            raise serializers.ValidationError("A loopback subnet cannot give addresses to hosts. Give another.")
        if ip_address(cidr.partition("/")[0]) != subnet.network_address:
            raise serializers.ValidationError(f"This is an address within a subnet. Did you mean {subnet}?")
        return str(subnet)

    def validate_dns(self, servers: list[str]) -> list[str]:
        try:
            return parse_dns(servers)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        subnet = ip_network(self.current(attrs, "cidr"))
        gateway, ends = self.current(attrs, "gateway"), self.current(attrs, "range")
        try:
            gateway = str(parse_gateway(gateway, subnet)) if gateway else None
        except ValueError as error:
            raise serializers.ValidationError({"gateway": str(error)}) from None
        if ends and not all(ip_address(end) in subnet for end in ends.split("-")):
            raise serializers.ValidationError({"range": f"The range must lie within {subnet}. Correct one of them."})
        return attrs | {"gateway": gateway, "range": ends or None}


class AddressSerializer(serializers.Serializer):
    ip = serializers.CharField()
    host = serializers.UUIDField(source="host_id", allow_null=True, help_text="Null if it was forgotten while it ran.")
    host_name = serializers.CharField()
    interface = serializers.CharField(help_text="Empty for a held address.")
    held = serializers.BooleanField(help_text="The host's interfaces do not list it, but its system may be using it.")
