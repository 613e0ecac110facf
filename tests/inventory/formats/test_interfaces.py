"""Static addresses, NICs and asset facts, in each format that can carry them."""

import base64
import json

import pytest
import yaml

from tests.inventory.formats.files import MAC, node, only_host, read, said
from tests.support.builders.interfaces import BONDED, CLIENT_ID, IB_ADDRESS, IB_MAC, STATIC

OTHER_MAC = "52:54:00:12:34:57"
NMSTATE = {
    "interfaces": [
        {"name": "eno1", "type": "ethernet", "mac-address": MAC.upper()},
        {"name": "bond0", "type": "bond", "mtu": 9000, "link-aggregation": {"mode": "802.3ad", "port": ["eno1"]}},
        {
            "name": "bond0.30",
            "type": "vlan",
            "vlan": {"base-iface": "bond0", "id": 30},
            "ipv4": {"enabled": True, "address": [{"ip": "203.0.113.9", "prefix-length": 26}]},
            "ipv6": {"enabled": False},
        },
    ],
    "routes": {"config": [{"destination": "0.0.0.0/0", "next-hop-address": "203.0.113.1"}]},
    "dns-resolver": {"config": {"server": STATIC["dns"]}},
}
NETWORK_DATA = {
    "links": [
        {"id": "eno1", "type": "phy", "ethernet_mac_address": MAC},
        {"id": "bond0", "type": "bond", "mtu": 9000, "bond_mode": "802.3ad", "bond_links": ["eno1"]},
        {"id": "bond0.30", "type": "vlan", "vlan_link": "bond0", "vlan_id": 30},
    ],
    "networks": [
        {
            "link": "bond0.30",
            "type": "ipv4",
            "ip_address": "203.0.113.9",
            "netmask": "255.255.255.192",
            "routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "203.0.113.1"}],
        }
    ],
    "services": [{"type": "dns", "address": each} for each in STATIC["dns"]],
}
NICS = [{"name": "eno1", "macAddress": MAC}]


def agent_config(config):
    return yaml.safe_dump({"kind": "AgentConfig", "hosts": [{"hostname": "a", "networkConfig": config}]})


def bare_metal_host(spec, *others):
    return yaml.safe_dump_all([{"kind": "BareMetalHost", "metadata": {"name": "a"}, "spec": spec}, *others])


def secret(key, data):
    encoded = base64.b64encode(yaml.safe_dump(data).encode()).decode()
    return {"kind": "Secret", "metadata": {"name": "net"}, "data": {key: encoded}}


CLUSTER_NODES = [{"hostName": "a", "nodeNetwork": {"interfaces": NICS, "config": NMSTATE}}]
CARRIERS = {
    "agent-config": agent_config(NMSTATE),
    "install-config": json.dumps({"platform": {"baremetal": {"hosts": [{"name": "a", "networkConfig": NMSTATE}]}}}),
    "siteconfig": json.dumps({"kind": "SiteConfig", "spec": {"clusters": [{"nodes": CLUSTER_NODES}]}}),
    "clusterinstance": json.dumps({"kind": "ClusterInstance", "spec": {"nodes": CLUSTER_NODES}}),
    "networkData": bare_metal_host({"networkData": {"name": "net"}}, secret("networkData", NETWORK_DATA)),
    "preprovisioning": bare_metal_host({"preprovisioningNetworkDataName": "net"}, secret("nmstate", NMSTATE)),
    "NMStateConfig": bare_metal_host(
        {"bootMACAddress": MAC}, {"kind": "NMStateConfig", "spec": {"interfaces": NICS, "config": NMSTATE}}
    ),
    "baremetal-create": node(network_data=NETWORK_DATA),
    "bifrost": json.dumps({"a": {"nics": [{"mac": MAC}], "node_network_data": NETWORK_DATA}}),
    "ironyard": json.dumps({"hosts": [{"name": "a", "interfaces": BONDED}]}),
}


@pytest.mark.parametrize("name", CARRIERS)
def test_a_vlan_on_a_bond_reads_alike_from_every_format(name):
    assert only_host(CARRIERS[name]).interfaces == BONDED
    assert "not ke" not in said(read(CARRIERS[name]))


@pytest.mark.parametrize(
    "content",
    [
        "hostname,mac,ip_address,netmask,gateway,nameservers,vlan_id\n"
        f"a,{MAC},203.0.113.9,255.255.255.192,203.0.113.1,203.0.113.2|203.0.113.3,30",
        "Name;BMC;IP;Prefix;GW;DNS;VLAN\na;192.0.2.1;203.0.113.9;26.0;203.0.113.1;203.0.113.2, 203.0.113.3;30",
        "name,bmc,host ip,gateway,dns,vlan\na,192.0.2.1,203.0.113.9/26,203.0.113.1,203.0.113.2 203.0.113.3,30",
        "a:\n  nics: []\n  ipv4_address: 203.0.113.9\n  ipv4_subnet_mask: 255.255.255.192\n  vlan_id: 30\n"
        "  ipv4_gateway: 203.0.113.1\n  ipv4_nameserver: [203.0.113.2, 203.0.113.3]",
    ],
)
def test_a_flat_address_is_on_the_boot_nic(content):
    assert only_host(content).interfaces == [
        {"name": "boot", "type": "ethernet", "addresses": []},
        {"name": "vlan30", "type": "vlan", "parent": "boot", "vlan": 30, "addresses": [STATIC]},
    ]


def test_a_bare_ip_that_may_be_the_bmcs_is_not_taken():
    content = "name,user,ip,netmask\na,root,192.0.2.1,24"
    assert only_host(content).interfaces is None
    assert "'ip' is not a field" in said(read(content))


@pytest.mark.parametrize(
    ("content", "lost"),
    [
        (f"name,mac,host ip\na,{MAC},203.0.113.9", "has no netmask"),
        (f"name,mac,vlan\na,{MAC},30", "these are not kept: vlan"),
        (f"{MAC},root,x,192.0.2.1,8,16384,400,,,,a,203.0.113.9", "has no netmask"),
        (bare_metal_host({"networkData": {"name": "net"}}), "no Secret with its networkData"),
        (bare_metal_host({"networkData": {"name": "net"}}, secret("networkData", {"version": 2})), "neither"),
        (bare_metal_host({}, {"kind": "NMStateConfig", "spec": {"interfaces": NICS}}), "NMStateConfig is not kept"),
        (agent_config({"interfaces": [{"name": "br0", "type": "linux-bridge"}]}), "br0 and any address on it"),
        (agent_config({"interfaces": [{"name": "eno1", "802.1x": {"password": "marker"}}]}), "802.1x of eno1"),
        (agent_config(NMSTATE | {"routes": {"config": [{"destination": "192.0.2.0/24"}]}}), "a route other than"),
        (agent_config({"interfaces": [{"name": "bond0", "type": "bond"}]}), "is not kept as interfaces"),
        (agent_config({"interfaces": [None]}), "must be a list of at most 128 mappings"),
    ],
)
def test_what_cannot_be_kept_is_a_warning(content, lost):
    reading = read(content)
    assert reading.errors == [] and lost in said(reading, "warning")
    assert "marker" not in json.dumps(reading.as_json())


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,,203.0.113.300,24,", "host_address: This is not an IP address"),
        ("a,,203.0.113.9,255.0.255.0,", "netmask does not fit"),
        ("a,,203.0.113.9/25,24,", "different prefix lengths"),
        ("a,,203.0.113.9,24,192.0.2.1", "not a usable address"),
        ("a,,${IP},24,", "unrendered template"),
        ("a,,203.0.113.9,24,\nb,,203.0.113.9,24,", "a: Duplicate address 203.0.113.9"),
    ],
)
def test_a_wrong_address_is_an_error(rows, cause):
    assert cause in said(read(f"name,mac,ip,netmask,gateway\n{rows}"), "error")


def test_an_agent_config_gives_roles_hints_and_nics():
    host = only_host(
        "kind: AgentConfig\nhosts:\n- hostname: a\n  role: master\n  rootDeviceHints: {deviceName: /dev/sdb}\n"
        f"  interfaces:\n  - {{name: em1, macAddress: {MAC}}}\n  - {{name: em2, macAddress: {OTHER_MAC}}}\n"
    )
    assert (host.role, host.root_device, host.boot_mac) == ("control_plane", {"deviceName": "/dev/sdb"}, MAC)
    assert [(each["name"], each["mac"]) for each in host.interfaces] == [("em1", MAC), ("em2", OTHER_MAC)]


def test_each_cluster_of_a_site_config_has_the_secrets_of_its_own_namespace():
    documents = [{"kind": "SiteConfig", "spec": {"clusters": []}}]
    for name in "ab":
        nodes = [{"hostName": name, "bmcAddress": f"ipmi://{name}.example", "bmcCredentialsName": {"name": "bmc"}}]
        documents[0]["spec"]["clusters"].append({"clusterName": name, "nodes": nodes})
        metadata = {"name": "bmc", "namespace": name}
        documents.append({"kind": "Secret", "metadata": metadata, "stringData": {"username": "u", "password": name}})

    reading = read(yaml.safe_dump_all(documents))
    assert (reading.format, reading.problems) == ("siteconfig", [])
    assert [(host.name, host.bmc_password) for host in reading.hosts] == [("a", "a"), ("b", "b")]


DEVICE = {
    "name": "Web-7",
    "status": {"value": "active", "label": "Active"},
    "device_type": {"model": "X1"},
    "role": {"name": "Compute", "slug": "compute"},
    "tenant": {"name": "Shop"},
    "site": {"name": "Lyon 2", "slug": "lyon-2"},
    "rack": {"name": "Row B 4"},
    "serial": "0071",
    "asset_tag": "T-7",
    "primary_ip": {"address": "203.0.113.9/26"},
    "primary_ip4": {"address": "203.0.113.9/26"},
    "primary_ip6": None,
    "oob_ip": {"address": "192.0.2.7/24"},
}


@pytest.mark.parametrize(
    "content",
    [
        "Name,Status,Tenant,Site,Rack,Role,Type,IP Address,Serial number,Asset tag,OOB IP\n"
        "Web-7,Active,Shop,Lyon 2,Row B 4,Compute,X1,203.0.113.9/26,0071,T-7,192.0.2.7/24",
        "ID,Name,Status,Tenant,Role,Manufacturer,Type,Serial number,Asset tag,Site,Rack,Position (U),IP Address,"
        "IPv4 Address,IPv6 Address,OOB IP,Cluster,Interfaces,Tags\n"
        "3,Web-7,Active,Shop,Compute,Acme,X1,0071,T-7,Lyon 2,Row B 4,4.0,203.0.113.9/26,"
        "203.0.113.9/26,,192.0.2.7/24,,4,",
        json.dumps({"count": 1, "next": None, "results": [DEVICE]}),
        json.dumps([DEVICE]),
        json.dumps(DEVICE),
    ],
)
def test_each_of_netboxs_exports_gives_the_same_host(content):
    host = only_host(content)
    assert (host.name, host.site, host.failure_domain, host.running) == ("web-7", "lyon-2", "Row-B-4", True)
    assert (read(content).format, host.bmc_address) == ("netbox", "ipmi://192.0.2.7")
    assert host.all_labels == {"serial-number": "0071", "asset-tag": "T-7", "tenant": "Shop", "device-role": "Compute"}
    assert host.interfaces == [{"name": "boot", "type": "ethernet", "addresses": [{"address": "203.0.113.9/26"}]}]


def test_a_total_under_netboxs_table_is_no_host():
    assert "Total: name:" in said(read("Name,Status,Tenant,Site\na,Active,Shop,Lyon\nTotal,,,"), "error")


def test_netbox_warns_of_a_device_that_may_hold_a_system_and_of_further_pages():
    reading = read(json.dumps({"next": "https://netbox.example/", "results": [DEVICE | {"status": "offline"}]}))
    assert reading.hosts[0].running is None
    assert "may hold a system" in said(reading) and "Import the other pages" in said(reading)


@pytest.mark.parametrize(
    ("content", "address"),
    [
        (f"name,mac\na,{IB_ADDRESS.upper()}", IB_ADDRESS),
        (f"name,mac,client id\na,{IB_MAC},{CLIENT_ID}", IB_MAC),
        (node(ports=[{"address": IB_MAC, "extra": {"client-id": CLIENT_ID}}]), IB_MAC),
        (bare_metal_host({"bootMACAddress": IB_ADDRESS}), IB_ADDRESS),
    ],
)
def test_an_infiniband_nic_keeps_its_address_and_client_id(content, address):
    host = only_host(content)
    assert host.boot_mac == IB_MAC
    assert host.interfaces == [
        {"name": "ib0", "type": "infiniband", "mac": address, "client_id": CLIENT_ID, "addresses": []}
    ]
