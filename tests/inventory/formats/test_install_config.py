"""The rules that an install-config must meet to become a cluster."""

import json

import pytest
import yaml

from inventory.formats import read_file
from inventory.formats.ignition import ignition_problem
from inventory.formats.install_config import problems_as_a_cluster
from tests.support.builders.install_configs import SECRETS, host, ignition, install_config, nmstate

DUAL = {"networking": {"machineNetwork": [{"cidr": "192.0.2.0/24"}, {"cidr": "2001:db8:1::/64"}]}}
DISABLED = {"provisioningNetwork": "Disabled"}
MAC = "52:54:00:00:00:aa"


def machine_network(cidr):
    return {"top": {"networking": {"machineNetwork": [{"cidr": cidr}]}}}


def found(content, severity="error"):
    """Each problem, after the line that it points at."""
    reading, lines = read_file(content), content.decode().split("\n")
    return [
        f"{lines[int(each.where.removeprefix('line ')) - 1].strip(' -')} => {each.message}"
        for each in problems_as_a_cluster(reading.problems, reading.cluster)
        if each.severity == severity
    ]


def plan_of(**fields):
    cluster = read_file(install_config(**fields)).cluster
    assert [each for each in cluster.problems if each.severity == "error"] == []
    return cluster.network_plan


def roles_of(*roles, **counts):
    content = install_config([host(number, role) for number, role in enumerate(roles, 1)], **counts)
    return list(read_file(content).cluster.roles.values())


def test_a_provisioning_network_left_out_is_the_installers_and_says_so_only_for_a_cluster():
    content = install_config(provisioningNetwork=None)

    assert read_file(content).cluster.network_plan == {
        "base_domain": "example.test",
        "machine_networks": ["192.0.2.0/24"],
        "load_balancer": "OpenShiftManagedDefault",
        "api_vips": ["192.0.2.5"],
        "ingress_vips": ["192.0.2.6"],
        "provisioning_network": "Managed",
        "provisioning_cidr": "172.22.0.0/24",
        "dhcp_range": ["172.22.0.10", "172.22.0.254"],
        "bootstrap_provisioning_ip": "172.22.0.2",
        "cluster_provisioning_ip": "172.22.0.3",
        "defaults": [
            "provisioningNetwork",
            "provisioningNetworkCIDR",
            "provisioningDHCPRange",
            "bootstrapProvisioningIP",
            "clusterProvisioningIP",
        ],
    }
    (warning,) = found(content, "warning")
    assert "Managed network on 172.22.0.0/24" in warning
    assert found(content) == [] and read_file(content).problems == []


def test_each_mode_has_only_the_addresses_that_it_uses():
    unmanaged = plan_of(provisioningNetwork="Unmanaged", provisioningNetworkCIDR="2001:db8::/48")
    disabled = plan_of(**DISABLED, provisioningNetworkCIDR="192.0.2.0/24", clusterProvisioningIP="192.0.2.7")

    assert "dhcp_range" not in unmanaged and unmanaged["cluster_provisioning_ip"] == "2001:db8::3"
    assert not {"provisioning_cidr", "dhcp_range", "bootstrap_provisioning_ip"} & set(disabled)
    assert "no effect" in found(install_config(**DISABLED, provisioningDHCPRange="x"), "warning")[0]


def test_old_spellings_give_the_same_plan():
    old = {"apiVIP": "192.0.2.5", "ingressVIP": "192.0.2.6", "provisioningHostIP": "172.22.0.7"}
    old |= {"provisioningDHCPExternal": True, "top": {"networking": {"machineCIDR": "192.0.2.0/24"}}}
    new = plan_of(provisioningNetwork="Unmanaged", clusterProvisioningIP="172.22.0.7")

    assert plan_of(**old, apiVIPs=None, ingressVIPs=None, provisioningNetwork=None) == new
    assert plan_of(**old, provisioningNetwork="Unmanaged", clusterProvisioningIP="172.22.0.7") == new
    assert plan_of(provisioningDHCPExternal=True)["provisioning_network"] == "Managed"


def test_dual_stack_and_a_load_balancer_of_ones_own():
    assert plan_of(top=DUAL, apiVIPs=["192.0.2.5", "2001:DB8:1:0::5"])["api_vips"] == ["192.0.2.5", "2001:db8:1::5"]
    assert plan_of(loadBalancer={"type": "UserManaged"}, apiVIPs=["203.0.113.1"], ingressVIPs=["203.0.113.1"])


@pytest.mark.parametrize(
    ("fields", "line", "cause"),
    [
        (machine_network("192.0.2.1/24"), "cidr", "write 192.0.2.0/24"),
        (machine_network("192.0.2.0"), "cidr", "not a network"),
        (machine_network(None), "cidr", "has none"),
        ({"top": {"networking": {"machineNetwork": "192.0.2.0/24"}}}, "machineNetwork", "must be a list"),
        ({"top": {"networking": None}, "apiVIPs": ["10.0.0.5"]}, "ingressVIPs", "10.0.0.0/16, the default"),
        ({"top": {"baseDomain": "Example Test"}}, "baseDomain", "lower case"),
        ({"apiVIPs": None}, "ingressVIPs", "apiVIPs: The file gives none"),
        ({"apiVIPs": ["192.0.2.5/24"]}, "apiVIPs", "not an IP address"),
        ({"apiVIPs": ["fe80::5%marker"]}, "apiVIPs", "not an IP address"),
        ({"apiVIPs": "192.0.2.5"}, "apiVIPs", "must be a list"),
        ({"apiVIPs": ["203.0.113.5"]}, "apiVIPs", "in no machine network (192.0.2.0/24)"),
        ({"apiVIPs": None, "apiVIP": "203.0.113.5"}, "apiVIP:", "in no machine network"),
        ({"apiVIPs": ["192.0.2.6"]}, "ingressVIPs", "apiVIPs is 192.0.2.6 too"),
        ({"apiVIPs": ["192.0.2.4", "192.0.2.5"]}, "apiVIPs", "one IPv4 and one IPv6"),
        ({"apiVIPs": ["192.0.2.3", "192.0.2.4", "192.0.2.5"]}, "apiVIPs", "at most 2"),
        ({"apiVIPs": ["192.0.2.5", "2001:db8:1::5"]}, "apiVIPs", "2001:db8:1::5 is in no machine network"),
        ({"top": DUAL, "ingressVIPs": ["2001:db8:1::6"]}, "ingressVIPs", "must be IPv4"),
        ({"ingressVIP": "192.0.2.9"}, "ingressVIP:", "disagree"),
        ({"loadBalancer": {"type": "Mine"}}, "type", "UserManaged"),
        ({"provisioningNetwork": False}, "provisioningNetwork:", "Managed, Unmanaged, Disabled"),
        ({"provisioningDHCPExternal": "maybe"}, "provisioningDHCPExternal", "true or false"),
        ({"provisioningNetworkCIDR": "172.22.0.1/24"}, "provisioningNetworkCIDR", "write 172.22.0.0/24"),
        ({"provisioningNetworkCIDR": "192.0.0.0/16"}, "provisioningNetworkCIDR", "overlaps a machine network"),
        (machine_network("128.0.0.0/1"), "apiVIPs", "The default, 172.22.0.0/24, overlaps"),
        ({"provisioningNetworkCIDR": "2001:db8::/48"}, "provisioningNetworkCIDR", "/64 or longer"),
        ({"provisioningNetworkCIDR": "172.22.0.0/29"}, "apiVIPs", "provisioningDHCPRange: 172.22.0.0/29 is too small"),
        ({"provisioningNetworkInterface": "a b"}, "provisioningNetworkInterface", "eno1"),
        ({"provisioningDHCPRange": "172.22.0.10-172.22.0.20"}, "provisioningDHCPRange", "comma"),
        ({"provisioningDHCPRange": "172.22.0.20,172.22.0.10"}, "provisioningDHCPRange", "ends before"),
        ({"provisioningDHCPRange": "172.22.0.10,172.22.1.10"}, "provisioningDHCPRange", "172.22.1.10 is outside"),
        ({"provisioningDHCPRange": "172.22.0.10,2001:db8::9"}, "provisioningDHCPRange", "2001:db8::9 is outside"),
        ({"provisioningDHCPRange": "172.22.0.3,172.22.0.9"}, "apiVIPs", "The default, 172.22.0.3, is in the DHCP"),
        ({"bootstrapProvisioningIP": "172.22.0.254"}, "bootstrapProvisioningIP", "in the DHCP range"),
        ({"clusterProvisioningIP": "192.0.2.7"}, "clusterProvisioningIP", "outside the provisioning network"),
        ({"provisioningHostIP": "172.22.0.2"}, "provisioningHostIP", "bootstrapProvisioningIP is 172.22.0.2 too"),
        ({"provisioningHostIP": "172.22.0.4", "clusterProvisioningIP": "172.22.0.5"}, "provisioningHostIP", "disagree"),
        (DISABLED | {"bootstrapProvisioningIP": "172.22.0.2"}, "bootstrapProvisioningIP", "in no machine network"),
        (DISABLED | {"clusterProvisioningIP": "192.0.2.5"}, "clusterProvisioningIP", "apiVIPs is 192.0.2.5 too"),
        ({"externalMACAddress": MAC, "provisioningMACAddress": MAC.upper()}, "provisioningMACAddress", "the same"),
        ({"externalMACAddress": "52:54"}, "externalMACAddress", "MAC"),
        ({"bootstrapExternalStaticIP": "192.0.2.6"}, "bootstrapExternalStaticIP", "ingressVIPs is 192.0.2.6 too"),
        ({"bootstrapOSImage": f"ftp://marker/os?sha256={'a' * 64}"}, "bootstrapOSImage", "http://"),
        ({"bootstrapOSImage": "http://[marker/os"}, "bootstrapOSImage", "http://"),
        ({"clusterOSImage": "http://marker/os?sha256=abc"}, "clusterOSImage", "64 hexadecimal"),
    ],
)
def test_a_fault_of_the_network_plan_stops_a_cluster_and_only_warns_in_an_inventory(fields, line, cause):
    content = install_config(**fields)

    (error,) = found(content)
    assert error.startswith(line) and cause in error.partition(" => ")[2]
    assert found(content, "warning") == []
    (warning,) = read_file(content).problems
    assert warning.severity == "warning" and cause in warning.message and "marker" not in warning.message


@pytest.mark.parametrize("scheme", ["ipmi", "libvirt", "redfish", "redfish+http", "ilo5-redfish", "idrac-redfish"])
def test_a_driver_that_boots_over_the_network_needs_a_provisioning_network(scheme):
    hosts = [
        host(1, scheme=scheme),
        *(host(n, scheme=s) for n, s in ((2, "idrac-virtualmedia"), (3, "redfish-uefihttp"))),
    ]

    (error,) = found(install_config(hosts, **DISABLED))
    assert error.startswith("name: h1 => h1: The ") and "virtual media" in error
    assert found(install_config(hosts, provisioningNetwork="Unmanaged")) == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": None}, "has no name"),
        ({"name": "H2"}, "RFC 1123"),
        ({"bootMACAddress": None}, "Add bootMACAddress."),
        ({"bootMACAddress": "52:54"}, "boot_mac"),
        ({"bmc": None}, "Add bmc.address, bmc.username, bmc.password."),
        ({"bmc": {"address": "ipmi://198.51.100.2", "username": "root", "password": "***"}}, "Add bmc.password."),
        ({"bootMode": "fast"}, "UEFI, UEFISecureBoot, legacy"),
        ({"bootMode": "UEFISecureBoot", "scheme": "ipmi"}, "cannot set secure boot"),
        ({"role": "arbiter"}, "Use master or worker"),
        ({"networkConfig": "eno1"}, "must be a mapping"),
        ({"rootDeviceHints": {"device": "/dev/sdb"}}, "not a root device hint"),
        ({"rootDeviceHint": {"deviceName": "/dev/sdb"}}, "Write rootDeviceHints."),
        ({"rootDeviceHints": None, "wwn": "0x5000"}, "Check its indentation"),
        ({"hardwareProfile": "dell-raid"}, "Give rootDeviceHints"),
    ],
)
def test_a_fault_of_a_host_is_said_once(fields, cause):
    content = install_config([host(1), host(2, **fields)])

    (error,) = found(content)
    assert cause in error and not [each for each in found(content, "warning") if "h2:" in each]


def test_hosts_differ_in_name_mac_and_bmc_and_should_in_their_static_addresses():
    for key in ("name", "bootMACAddress", "bmc"):
        assert "Duplicate" in found(install_config([host(1), host(2, **{key: host(1)[key]})]))[0]
    hosts = [host(n, networkConfig=nmstate(f"192.0.2.{last}")) for n, last in ((1, 21), (2, 21), (3, 5))]

    warnings = found(install_config(hosts, workers=2), "warning")
    twice, vip = [each for each in warnings if "is not kept as interfaces" not in each]
    assert "h2: Its networkConfig has 192.0.2.21, which is also that of h1" in twice and "an API VIP" in vip


def test_hosts_that_name_a_role_come_first_then_the_others_fill_the_control_plane():
    cp, worker = "control_plane", "worker"

    assert roles_of(None, None, None, masters=2) == [cp, cp, worker]
    assert roles_of(None, "worker", "master", None, workers=2) == [worker, worker, cp, None]
    assert roles_of("master", "master", "worker", "worker") == [cp, None, worker, None]
    assert roles_of(*[None] * 7, top={"controlPlane": None, "compute": None}) == [cp] * 3 + [worker] * 3 + [None]
    assert roles_of(*[None] * 4, top={"compute": [{"replicas": 1}, {"replicas": 2}]}) == [cp] + [worker] * 3
    assert "h2: The replicas are covered without it" in found(install_config(workers=0), "warning")[0]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"masters": 2}, "hosts: => hosts: controlPlane needs 2"),
        ({"workers": None}, "hosts: => hosts: compute needs 3"),
        ({"hosts": [host(1, "master"), host(2, "master")]}, "hosts: => hosts: compute needs 1"),
        ({"masters": 0}, "replicas: 0 => replicas: A cluster needs a control plane"),
        ({"workers": -1}, "replicas: -1 => replicas: Give a whole number"),
        ({"top": {"compute": {"replicas": 1}}}, "compute: => compute: This must be a list"),
        ({"top": {"arbiter": {"replicas": 1}}}, "arbiter: => arbiter: Ironyard has no arbiter role"),
    ],
)
def test_the_hosts_cover_the_replicas(fields, said):
    (error,) = found(install_config(**fields))
    assert error.startswith(said)


def test_a_line_is_that_of_the_key_in_json_and_past_a_comment():
    bad = install_config(provisioningDHCPRange="x")
    commented = bad.replace(b"    provisioningDHCPRange", b"    # provisioningDHCPRange: y\n    provisioningDHCPRange")

    assert found(commented)[0].startswith("provisioningDHCPRange: x")
    assert found(json.dumps(yaml.safe_load(bad), indent=1).encode())[0].startswith('"provisioningDHCPRange": "x"')


def test_rule_6_a_reading_holds_nothing_of_the_rest_of_the_file():
    held = repr(read_file(install_config()))
    assert "192.0.2.5" in held and not [secret for secret in SECRETS if secret in held]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#cloud-config\n", "not valid JSON at line 1"),
        ("[]", "not Ignition"),
        ('{"ignition": "marker"}', "not Ignition"),
        ('{"ignition": {"version": 3}}', "not Ignition"),
        ('{"auths": {"marker": {}}}', "no ignition.version"),
        ("[" * 100_000, "not Ignition"),
        (ignition("worker"), "wrong role"),
        ('{"ignition": {"version": "2.2.0", "config": {"append": [{"source": "/config/worker"}]}}}', "wrong role"),
        ('{"ignition": {"version": "3.2.0"}, "storage": {"files": [{"path": "/root/.docker/config.json"}]}}', "pull"),
    ],
    ids=range(9),
)
def test_only_ignition_for_the_role_will_do(text, cause):
    problem = ignition_problem(text, "control_plane")
    assert cause in problem and "master.ign" in problem and "marker" not in problem
    assert ignition_problem(ignition("master"), "control_plane") is None
