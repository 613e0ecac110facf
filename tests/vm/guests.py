"""What the tests put into a guest, and how they read the truth from inside it."""

import ipaddress
import shlex

import yaml

from deploy.lab.errors import LabError
from tests.support.waiting import wait_for

GREETING = "Grüße aus dem Labor ✓\n"
# An emulated guest on a busy computer takes minutes to boot.
TIMEOUT = 900
# This range is reserved for documentation. It exists only on the lab's own switch.
SEGMENT = ipaddress.ip_network("198.51.100.0/24")
WORKLOAD = """\
#!/bin/sh
read boot </proc/sys/kernel/random/boot_id
count=0
while true; do
    count=$((count + 1))
    echo "$boot $count" >>/var/log/counts
    sleep 0.5
done
"""


def eventually(condition, what):
    __tracebackhide__ = True
    return wait_for(condition, what, TIMEOUT, longest_pause=1)


def shell(machine, script):
    result = machine.run(script)
    assert result.status == 0, result
    return result.stdout.strip()


def over_ssh(machine, user, password, script):
    """Log in to the rescue ramdisk's SSH server. The client runs in the same guest, as no other can reach it."""
    client = ["env", f"DROPBEAR_PASSWORD={password}", "dbclient", "-y", "-y", f"{user}@127.0.0.1", script]
    return machine.run(shlex.join(client))


def booted(machine, other_than=None):
    """Wait until cloud-init has finished in a boot of the machine's own system, and return that boot's id."""

    def boot_id():
        try:
            result = machine.run("test -e /run/cloud-init/result.json && cat /proc/sys/kernel/random/boot_id", 20)
        except LabError:
            return None
        return result.stdout.strip() if result.stdout.strip() != other_than else None

    return eventually(boot_id, f"{machine.name} to boot its system")


def cloud_config(**settings):
    return "#cloud-config\n" + yaml.safe_dump(settings, allow_unicode=True)


def counting_user_data(greeting):
    files = [
        {"path": "/etc/greeting", "content": greeting},
        {"path": "/usr/local/bin/count", "content": WORKLOAD, "permissions": "0755"},
    ]
    return cloud_config(write_files=files, runcmd=[["systemd-run", "--unit=count", "/usr/local/bin/count"]])


def counts(machine):
    rows = [line.split() for line in shell(machine, "cat /var/log/counts").splitlines()]
    return [(boot_id, int(number)) for boot_id, number in rows]


def network_data(machine, address):
    """The first NIC leads to the lab and has DHCP. The second gets a static address on the guests' switch."""
    static = {"type": "ipv4", "ip_address": str(address), "netmask": str(SEGMENT.netmask), "routes": []}
    return {
        "links": [
            {"id": "lab", "type": "phy", "ethernet_mac_address": machine.macs[0]},
            {"id": "guests", "type": "phy", "ethernet_mac_address": machine.macs[1], "mtu": 1400},
        ],
        "networks": [
            {"id": "lab", "network_id": "lab", "link": "lab", "type": "ipv4_dhcp"},
            {"id": "guests", "network_id": "guests", "link": "guests", **static},
        ],
        "services": [],
    }


def device_of(disk):
    """Return a path that names the disk in every boot, as /dev/sda does not."""
    return f"/dev/disk/by-id/wwn-{disk['wwn']}"


def partitions(machine):
    return shell(machine, "ls -d /sys/block/sd?/sd* 2>/dev/null || true").split()


def root_disk_serial(machine):
    return shell(machine, 'lsblk -dno SERIAL "/dev/$(lsblk -no PKNAME "$(findmnt -no SOURCE /)")"')
