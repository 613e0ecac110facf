"""These filters describe a host's interfaces and addresses."""

from django import template

from inventory.models import Host
from inventory.services.networks.config_drive import interface_faults

register = template.Library()


@register.filter
def nic_mismatches(host: Host) -> list[str]:
    return interface_faults(host, host.interfaces) if host.interfaces else []


@register.filter
def held_ips(host: Host) -> list[str]:
    return list(host.addresses.filter(interface="").order_by("ip").values_list("ip", flat=True))
