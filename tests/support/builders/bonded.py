"""A host with every type of interface, and the network that gives it an address."""

from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import set_interfaces
from inventory.services.networks.network_records import create_network

STATIC = {"address": "2001:db8::5/64", "gateway": "2001:db8::1", "dns": ["2001:db8::53", "2001:db8::54"]}
INTERFACES = [
    {"name": "eno1"},
    {"name": "eno2"},
    {"name": "bond0", "members": ["eno1", "eno2"], "bond_mode": "802.3ad", "mtu": 9000, "addresses": [{"dhcp": True}]},
    {"name": "bond0.120", "parent": "bond0", "vlan": 120, "addresses": [{"network": "servers"}, STATIC]},
    {"name": "ib0", "type": "infiniband", "client_id": "ff:00:00:00:00:00:02:00:00:02:c9:00:00:00:00:00:00:00:00:01"},
]


def bonded(host):
    network = {"name": "servers", "site": host.site.name, "cidr": "192.0.2.0/24", "vlan": 120, "gateway": "192.0.2.1"}
    create_network(SYSTEM, network)
    return set_interfaces(SYSTEM, host.pk, INTERFACES)
