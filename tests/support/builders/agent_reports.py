"""An agent's reports, and the discovery rules that act on them."""

import uuid
from datetime import timedelta

from django.utils import timezone

from inventory.models import Host
from inventory.policy.access import SYSTEM
from inventory.services.discovery import discovery_rules
from inventory.services.discovery.discovered_hosts import take_in
from inventory.services.discovery.watched_hosts import WholeNode


def report(*macs, booted=None, serial="SN1", hostname="debian", bmc="192.0.2.9", switch="ams-r7-tor-a", **more):
    nics = [{"name": f"eno{n}", "mac_address": mac, "ipv4_address": None} for n, mac in enumerate(macs)]
    nics[-1]["ipv4_address"] = "198.51.100.7"
    inventory = {
        "hostname": hostname,
        "bmc_address": bmc,
        "interfaces": nics,
        "boot": {"current_boot_mode": "uefi", "pxe_interface": booted},
        "system_vendor": {"serial_number": serial, "product_name": "R650"},
    }
    lldp = {nic["name"]: {"switch_system_name": switch} for nic in nics}
    return {"inventory": inventory | more, "plugin_data": {"auto_discovered": True, "parsed_lldp": lldp}}


def mac(number):
    return f"52:54:00:00:00:{number:02x}"


def discover(ironic, inventory, age=timedelta(0), node_uuid=None):
    """The new host, or else the finding, or else None."""
    node = {
        "uuid": str(node_uuid or uuid.uuid4()),
        "provision_state": "enroll",
        "driver": "manual-management",
        "driver_info": {},
        "properties": {},
        "created_at": (timezone.now() - age).isoformat(),
    }
    findings = take_in(ironic, [(WholeNode(node), inventory)])
    return Host.objects.filter(node_uuid=node["uuid"]).first() or findings.get(node["uuid"])


def rule(name="all", **fields):
    return discovery_rules.create_rule(SYSTEM, {"name": name, "site": "ams"} | fields)


def provisioning_rule():
    return rule(action="provision", image="os", erase_disks=True)
