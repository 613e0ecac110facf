"""Networks, and hosts with addresses, as rows alone."""

from inventory.models import Address, Host, Ironic
from inventory.policy.access import SYSTEM
from inventory.services.networks import network_records


def network(name="prod", cidr="192.0.2.0/24", site="ams", **fields):
    return network_records.create_network(SYSTEM, {"name": name, "site": site, "cidr": cidr, **fields})


def nic(*addresses, **fields):
    """One interface. A text with a slash is a static address, and any other text names a network."""
    entries = [{"address" if "/" in each else "network": each} if isinstance(each, str) else each for each in addresses]
    return [{"name": "boot", "addresses": entries, **fields}]


def addressed_host(records, name, *addresses, state="available", **fields):
    site = fields.get("site", "ams")
    ironic = Ironic.objects.filter(site__name=site).first() or records.ironic(f"{site}-1", site)
    fields = {"boot_mac": f"52:54:00:00:01:{Host.objects.count():02x}", "interfaces": nic(*addresses)} | fields
    return records.host(name, state=state, ironic=ironic, **fields)


def shown(host):
    """The addresses that its interfaces show now."""
    return [entry.get("address") for each in Host.objects.get(pk=host.pk).interfaces for entry in each["addresses"]]


def holders():
    return {row.ip: row.host_name + " (held)" * row.held for row in Address.objects.all()}
