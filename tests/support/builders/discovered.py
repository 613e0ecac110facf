"""Machines in the inbox, taken in from inventories that are written here."""

from inventory.policy.access import SYSTEM
from inventory.services.discovery import discovery_rules
from inventory.services.hosts import host_records
from inventory.services.hosts.hardware import store_inventory
from tests.support.builders.agent_reports import discover, mac, report


def inventory(number, disks=2, **facts):
    hardware = {
        "cpu": {"count": 64, "model_name": "Xeon Gold 6338", "architecture": "x86_64"},
        "memory": {"physical_mb": 262144},
        "disks": [{"name": f"/dev/sd{'abcd'[n]}", "size": 960e9, "serial": f"D{number}{n}"} for n in range(disks)],
    }
    known = {"booted": mac(number), "serial": f"SN{number}", "bmc": f"192.0.2.{number}"}
    return report(mac(number), **known | hardware | facts)


def found(ironic, number, **facts):
    """Its name is the site's, and -sn with the number."""
    return discover(ironic, inventory(number, **facts))


def inspect_again(host, number, **facts):
    host = host_records.get_host(SYSTEM, host.pk)
    store_inventory(host, inventory(number, **facts), {})
    host_records.save_host(SYSTEM, host)
    return host


def make_rule(name="racks", site="ams", **fields):
    return discovery_rules.create_rule(SYSTEM, {"name": name, "site": site} | fields)
