"""The shape of a host's interfaces, and the addresses in raw network data."""

import pytest

from inventory.machine.interfaces import parse_interfaces
from inventory.machine.network_data import static_ips
from tests.support.builders.networked import nic

A, B = {"name": "a"}, {"name": "b"}
BOND = {"name": "bond0", "members": ["a", "b"]}
VLAN = {"name": "v", "parent": "a", "vlan": 7}
FAULTS = [
    ({"name": "a"}, "Give a list"),
    ([{"name": f"n{number}"} for number in range(129)], "at most 128"),
    ([{"name": ["a"]}], "needs a name"),
    ([A | {"type": ["bond"]}], "Give type"),
    ([A | {"speed": 1}], "no field 'speed'"),
    ([A | {"mac": 525400123456}], "not a MAC"),
    ([A | {"mtu": True}], "Give mtu"),
    ([A, A], "name a is given twice"),
    ([A, BOND], "member 'b' is not a NIC"),
    ([A, B, BOND | {"members": ["bond0"]}], "not a NIC"),
    ([A, B, BOND, BOND | {"name": "bond1"}], "member a is given twice"),
    ([A, B, BOND | {"bond_mode": "fast"}], "Give bond_mode"),
    ([A | {"addresses": [{"dhcp": True}]}, B, BOND], "Give that to the bond"),
    ([A, B, BOND, VLAN], "Put the VLAN on the bond"),
    ([VLAN | {"parent": "v"}], "not among"),
    ([A, VLAN | {"vlan": 4095}], "Give vlan"),
    ([A | {"mtu": 1500}, VLAN | {"mtu": 9000}], "larger than"),
    (nic({"address": "192.0.2.7"}), "with its prefix"),
    (nic("192.0.2.255/24"), "broadcast"),
    (nic("224.0.0.9/24"), "unicast"),
    (nic("2001:db8::7/64", "2001:DB8:0::7/48"), "given twice"),
    (nic("2001:db8::7/64", mtu=1000), "IPv6 needs"),
    (nic({"address": "192.0.2.7/24", "gateway": "198.51.100.1"}), "not a usable address"),
    (nic({"address": "192.0.2.7/24", "gateway": "192.0.2.7"}), "both"),
    (nic({"address": "192.0.2.7/24", "dns": [7]}), "not an IP address"),
    (nic({"dhcp": True, "network": "prod"}), "no field 'network'"),
    (nic({}), "Give each address"),
]


@pytest.mark.parametrize(("given", "words"), FAULTS, ids=[words for _, words in FAULTS])
def test_a_fault_in_the_shape_is_named(given, words):
    with pytest.raises(ValueError, match=words):
        parse_interfaces(given)


def test_the_normal_form_is_its_own_normal_form():
    address = {"address": "2001:DB8::07/64", "gateway": "FE80::1", "dns": []}
    parsed = parse_interfaces([A | {"mac": "5254.00AA.BB01", "mtu": None}, B, BOND | {"addresses": [address]}])

    assert parsed[0] == {"name": "a", "type": "ethernet", "mac": "52:54:00:aa:bb:01", "addresses": []}
    assert parsed[2]["addresses"] == [{"address": "2001:db8::7/64", "gateway": "fe80::1"}]
    assert parse_interfaces(parsed) == parsed


@pytest.mark.parametrize(
    "data",
    [
        {"networks": [{"ip_address": "192.0.2.7/24"}, {"type": "ipv4_dhcp"}, 5]},
        {"interfaces": [{"ipv4": {"address": [{"ip": "192.0.2.7"}]}, "ipv6": None}]},
        {"network": {"bonds": {"b": {"addresses": ["192.0.2.7/24", "fe80::1/64"]}}, "vlans": []}},
        {"version": 1, "config": [{"subnets": [{"address": "192.0.2.7"}]}]},
    ],
)
def test_a_static_address_is_found_in_each_form(data):
    assert static_ips(data) == {"192.0.2.7"}
