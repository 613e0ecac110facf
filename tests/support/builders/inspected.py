"""These are a machine's disks and NICs as the agent reports them, and the means to give them to a host."""

from django.db import transaction

from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from inventory.services.hosts.hardware import store_inventory

NETPLAN = {"version": 2, "ethernets": {"eno1": {"dhcp4": True}}}
GIB = 2**30
MAC = "52:54:00:aa:bb:01"


def disk(name, size, **facts):
    unreported = ("model", "vendor", "serial", "wwn", "wwn_with_extension", "wwn_vendor_extension", "hctl", "by_path")
    return dict.fromkeys(unreported) | {"name": name, "size": size, "rotational": False} | facts


HDD = disk(
    "/dev/sda",
    4000 * 10**9,
    model="Bulk HDD 4000",
    vendor="SEAGATE",
    serial="ZC1",
    wwn="0x5000c500a1b2c3d4",
    rotational=True,
    hctl="1:0:0:0",
)
SSD = disk(
    "/dev/sdb",
    480 * 10**9,
    model="Boot SSD 480",
    vendor="ATA",
    serial="ZC10",
    wwn="0x55cd2e415123abcd",
    hctl="0:0:0:0",
    by_path="/dev/disk/by-path/pci-0000:00:17.0-ata-1",
)
STICK = disk("/dev/sdc", 2 * GIB, model="IDSDM", serial="0123456789")
DISKS = [HDD, SSD, STICK]


@transaction.atomic
def inspect(host, disks=DISKS, *, by="agent", mac=MAC):
    host = host_records.lock_host(host.pk)
    inventory = {"disks": disks, "interfaces": [{"name": "eno1", "mac_address": mac}]}
    store_inventory(host, {"inventory": inventory | ({"hostname": "localhost"} if by == "agent" else {})}, {})
    host_records.save_host(SYSTEM, host)
    return host


def network_data(mac=MAC, **network):
    address = {"id": "n", "link": "a", "type": "ipv4", "ip_address": "192.0.2.7", "netmask": "255.255.255.0"}
    return {"links": [{"id": "a", "type": "phy", "ethernet_mac_address": mac}], "networks": [address | network]}
