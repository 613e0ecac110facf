import pytest

from inventory.preflight.network_data import check_network_data
from tests.support.builders.inspected import MAC, NETPLAN, network_data

CLOUD_CONFIG = "#cloud-config\n{}\n"
IGNITION = {"ignition": {"version": "3.2.0"}}
NIC = {"id": "a", "type": "phy", "ethernet_mac_address": MAC}
BOND = {
    "id": "b",
    "type": "bond",
    "bond_links": ["a"],
    "bond_mode": "802.3ad",
    "ethernet_mac_address": "02:00:00:00:00:01",
}
VLAN = {"id": "v", "type": "vlan", "vlan_link": "b", "vlan_id": 210}
NMSTATE = {"interfaces": [{"name": "eno1", "type": "ethernet"}], "routes": {"config": []}, "dns-resolver": {}}

UNUSABLE = [
    ({"links": {"a": NIC}}, "links is not a list"),
    (network_data() | {"services": None}, "services is not a list"),
    (network_data() | {"networks": ["marker"]}, "networks is not a list"),
    ({"links": [{"type": "phy", "name": "marker"}]}, "links[0] has no id"),
    ({"links": [{"id": "marker", "ethernet_mac_address": MAC}]}, "links[0] has no type"),
    ({"links": [NIC, {"id": "marker", "type": "phy"}]}, "links[1] has neither"),
    (network_data(525400123456), "is not text"),
    (network_data(MAC.replace(":", "-")), "with colons"),
    (network_data("52:54:00:99:99:99"), "none of the host's inspected NICs"),
    ({"links": [NIC, BOND | {"bond_links": ["marker"]}]}, "links[1] needs bond_links"),
    ({"links": [NIC, {"id": "b", "type": "bond"}]}, "links[1] needs bond_links"),
    ({"links": [NIC, VLAN]}, "links[1] needs a vlan_link"),
    ({"links": [NIC, {"id": "v", "type": "vlan", "vlan_link": "a"}]}, "links[1] has no vlan_id"),
    ({"links": [NIC], "networks": [{"type": "ipv4_dhcp"}]}, "networks[0] has no link"),
    ({"links": [NIC], "networks": [{"link": "a"}]}, "networks[0] has no type"),
    (network_data(link="marker"), "none would be set up"),
    (network_data(ip_address=None), "valid ip_address"),
    (network_data(ip_address="192.0.2.999"), "valid ip_address"),
    (network_data(netmask="255.0.255.0"), "valid ip_address"),
    (network_data(type="ipv6", ip_address="2001:db8::7", netmask="ffff::ffff"), "valid ip_address"),
    (network_data(routes=None), "routes that are not a list"),
    (network_data(routes=[{"gateway": "192.0.2.1"}]), "routes[0]"),
]
USABLE = [
    network_data(),
    network_data(MAC.upper()),
    network_data() | {"services": {}},
    network_data(ip_address="192.0.2.7/24", netmask=None),
    network_data(netmask=24),
    network_data(type="ipv6", ip_address="2001:db8::7", netmask="ffff:ffff:ffff:ffff::"),
    network_data(routes=[{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "192.0.2.1"}]),
    network_data(routes=[{"network": "::", "netmask": "::", "gateway": "2001:db8::1"}]),
    network_data(link="v") | {"links": [NIC, BOND, VLAN | {"vlan_mac_address": MAC}]},
    {"links": [NIC | {"type": "ethernet"}], "networks": [{"link": "a", "type": "ipv4_dhcp"}], "services": []},
]


def check(data, user_data=CLOUD_CONFIG, macs=(MAC,), **options):
    findings = check_network_data(data, user_data, macs, **options)
    return any(finding.error_code for finding in findings), " ".join(finding.text for finding in findings)


@pytest.mark.parametrize(("data", "words"), UNUSABLE)
def test_rule_10_network_data_that_cloud_init_cannot_use_is_refused_without_being_quoted(data, words):
    refused, text = check(data)

    assert refused and words in text
    assert not any(secret in text for secret in ("marker", "192.0.2", "52:54", "52-54", "5254", "255.", "2001:"))


@pytest.mark.parametrize("data", USABLE)
def test_rule_10_network_data_that_cloud_init_can_use_passes(data):
    assert check(data) == (False, "The network data is in a form that cloud-init reads.")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (NMSTATE, {"user_data": IGNITION}),
        (NMSTATE, {}),
        (NETPLAN, {"user_data": '{"ignition": {"version": "3.2.0"}}'}),
        (NETPLAN, {"user_data": "#!/bin/sh\ncp /mnt/openstack/latest/network_data.json /etc/netplan/a.yaml\n"}),
        (NETPLAN, {"in_use": True}),
        ({"links": [{"id": "a"}]}, {"user_data": IGNITION}),
        (network_data("52:54:00:99:99:99"), {"macs": ()}),
        (network_data() | {"links": [{"id": "a", "type": "phy", "name": "eno1"}]}, {}),
        (network_data(link="v") | {"links": [NIC, BOND, VLAN]}, {}),
        (network_data(type="dhcp4"), {}),
        ({"links": [NIC], "networks": [{"link": link, "type": "ipv4_dhcp"} for link in "az"]}, {}),
    ],
)
def test_rule_10_network_data_that_may_do_its_job_is_not_checked(data, options):
    refused, text = check(data, **options)

    assert not refused and "Not checked" in text


@pytest.mark.parametrize("data", [NETPLAN, {"network": NETPLAN}, {"version": 1, "config": [{"type": "physical"}]}])
@pytest.mark.parametrize("user_data", [CLOUD_CONFIG, None])
def test_rule_10_cloud_inits_own_form_is_refused_since_it_ignores_that_on_a_config_drive(data, user_data):
    refused, text = check(data, user_data)

    assert refused and "links, networks and services" in text
