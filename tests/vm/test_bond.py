"""vm-4 gets a bond of both its NICs, with a VLAN on it, from the host's interfaces. The tests share its boots."""

import json

import pytest

from deploy.lab.plan import VM_SITE
from tests.vm import guests
from tests.vm.guests import shell

pytestmark = pytest.mark.long

VLAN = 120
TEMPLATE = """\
#cloud-config
write_files:
  - path: /etc/whoami
    content: {{ host.name }} in {{ host.site }} at {{ host.addresses[0].ip }}
"""


@pytest.fixture(scope="module")
def guest(lab):
    return lab.machines["vm-4"]


@pytest.fixture(scope="module")
def address(api, guest):
    """Provision the guest, and return the address that its network gave it."""
    # This range is reserved for documentation. With no gateway, the guest has no route beyond it.
    api.create("networks", name="storage", site=VM_SITE, cidr="203.0.113.0/24", vlan=VLAN)
    host = api.add_host(guest)
    interfaces = [
        *({"name": f"nic{number}", "type": "ethernet", "mac": mac} for number, mac in enumerate(guest.macs)),
        {"name": "bond0", "type": "bond", "members": ["nic0", "nic1"], "bond_mode": "active-backup", "mtu": 1450},
        {
            "name": f"bond0.{VLAN}",
            "type": "vlan",
            "parent": "bond0",
            "vlan": VLAN,
            "mtu": 1400,
            "addresses": [{"network": "storage"}],
        },
    ]
    api.call("PATCH", f"hosts/{host['id']}/", {"interfaces": interfaces})
    api.run("enroll", [host])
    # One boot of the agent serves these and the deployment.
    api.run("inspect", [host], method="agent")
    api.run("clean", [host])
    api.run("provision", [host], image="debian-vm-raw", user_data_template=TEMPLATE)
    guests.booted(guest)
    return api.get(f"hosts/{host['id']}/")["interfaces"][-1]["addresses"][0]["address"]


def test_a_bond_with_a_vlan_comes_up(guest, address):
    links = {link["ifname"]: link for link in json.loads(shell(guest, "ip -json -details address"))}
    # pytest shows this if the test fails.
    print(guest.run("ip -details address; cat /etc/network/interfaces.d/*; journalctl --unit networking").stdout)

    bond, vlan = links["bond0"], links[f"bond0.{VLAN}"]
    members = [link["linkinfo"]["info_slave_data"] for link in links.values() if link.get("master") == "bond0"]
    assert sorted((member["perm_hwaddr"], member["mii_status"]) for member in members) == [
        (mac, "UP") for mac in guest.macs
    ]
    assert (bond["linkinfo"]["info_data"]["mode"], bond["mtu"], bond["operstate"]) == ("active-backup", 1450, "UP")
    assert (vlan["link"], vlan["linkinfo"]["info_data"]["id"]) == ("bond0", VLAN)
    assert (vlan["mtu"], vlan["operstate"]) == (1400, "UP")
    assert [f"{each['local']}/{each['prefixlen']}" for each in vlan["addr_info"] if each["family"] == "inet"] == [
        address
    ]
    assert shell(guest, "ip route show default; ip -6 route show default") == ""
    assert json.loads(shell(guest, "cat /run/cloud-init/result.json"))["v1"]["errors"] == []


def test_its_user_data_was_rendered_for_it(guest, address):
    assert shell(guest, "cat /etc/whoami") == f"vm-4 in {VM_SITE} at {address.partition('/')[0]}"
