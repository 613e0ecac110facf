"""A bonded host's interfaces and an InfiniBand NIC, as files carry them."""

MAC = "52:54:00:12:34:56"
IB_ADDRESS = "80:00:02:08:fe:80:00:00:00:00:00:00:02:11:22:03:00:33:44:55"
IB_MAC, CLIENT_ID = "02:11:22:33:44:55", "ff:00:00:00:00:00:02:00:00:02:c9:00:02:11:22:03:00:33:44:55"
STATIC = {"address": "203.0.113.9/26", "gateway": "203.0.113.1", "dns": ["203.0.113.2", "203.0.113.3"]}
BONDED = [
    {"name": "eno1", "type": "ethernet", "mac": MAC, "addresses": []},
    {"name": "bond0", "type": "bond", "members": ["eno1"], "bond_mode": "802.3ad", "mtu": 9000, "addresses": []},
    {"name": "bond0.30", "type": "vlan", "parent": "bond0", "vlan": 30, "addresses": [STATIC]},
]
