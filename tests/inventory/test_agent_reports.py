"""What follows from the inventory that ironic-python-agent really reports: it has no system UUID, for one."""

import importlib

import pytest
from django.apps import apps

from inventory.base.errors import InvalidInput
from inventory.machine.hardware import normal_hardware
from inventory.models import Host, Intake
from inventory.policy.access import SYSTEM
from inventory.services import sites
from inventory.services.hosts import host_records
from inventory.services.hosts.hardware import store_inventory
from inventory.workload.identities import identities
from inventory.workload.matching import match
from inventory.workload.nodes import KubeNode
from tests.support.builders.agent_reports import discover, mac, provisioning_rule, rule
from tests.support.builders.clustered import as_running, cluster, free_hosts, hosts_of

BOARD = "4c4c4544-0042-3010-8056-b4c04f4a3133"
LINK_LOCAL = "fe80::5054:ff:fe77:2"
BY_UUID = "redfish://{bmc_ip}/redfish/v1/Systems/{system_uuid}"


def from_agent(number=1, serial="SN1", bmc=None):
    nic = {"name": "enp0s2", "mac_address": mac(number), "ipv4_address": f"198.51.100.{number}"}
    inventory = {
        "hostname": "(none)",
        "bmc_address": bmc,
        "bmc_v6address": None,
        "cpu": {"frequency": "", "count": 1},
        "interfaces": [nic | {"ipv6_address": f"{LINK_LOCAL}%enp0s2"}],
        "system_vendor": {"serial_number": serial},
    }
    return {"inventory": inventory, "plugin_data": {"auto_discovered": True}}


def from_redfish(number=1, serial="SN1", uuid=BOARD):
    system = {"serial_number": serial, "system_uuid": uuid}
    return {"inventory": {"interfaces": [{"mac_address": mac(number)}] if number else [], "system_vendor": system}}


def inspect(host, *reports):
    for report in reports:
        store_inventory(host, report, {})
        host_records.save_host(SYSTEM, host)
    return Host.objects.get(pk=host.pk).hardware


def test_what_the_agent_leaves_empty_is_null():
    hardware = normal_hardware(from_agent())

    assert (hardware["cpu"]["mhz"], hardware["bmc_ip"], hardware["system_uuid"]) == (None, None, None)


def test_a_ramdisk_with_no_host_name_does_not_name_its_machine_none(records):
    sites.edit_site(SYSTEM, "ams", {"name_template": "{hostname}"})

    host = discover(records.ironic("ams-1"), from_agent())

    assert (host.name, host.hardware["hostname"]) == ("525400000001", None)


@pytest.mark.parametrize(("pattern", "held"), [("(none)", True), ("*", True), ("db-*", False)])
def test_rule_1_a_hold_rule_still_spares_a_machine_with_no_host_name(records, pattern, held):
    ironic = records.ironic("ams-1")
    provisioning_rule()
    rule("spare", match={"hostname": pattern}, action="hold")

    discover(ironic, from_agent())

    assert Intake.objects.exists() != held


def test_rule_1_an_enroll_rule_still_comes_before_a_rule_that_erases_a_machine_with_no_host_name(records):
    ironic = records.ironic("ams-1")
    provisioning_rule()
    rule("spare", match={"hostname": "(none)"}, action="enroll", priority=1)

    discover(ironic, from_agent())

    assert Intake.objects.get().rule.name == "spare"


def test_an_ipv6_address_loses_the_zone_that_only_the_ramdisk_knew():
    assert normal_hardware(from_agent())["nics"][0]["ipv6"] == LINK_LOCAL


@pytest.mark.parametrize(
    ("first", "then", "kept"),
    [
        (from_redfish(), from_agent(), BOARD),
        (from_redfish(), None, BOARD),
        (from_redfish(serial="the board's own"), from_agent(), BOARD),
        (from_redfish(number=None), from_agent(), BOARD),
        (from_redfish(), from_agent(2), BOARD),
        (from_redfish(), from_agent(2, "SN2"), None),
        (from_redfish(number=None), from_agent(serial="SN2"), None),
        (from_redfish(uuid="a" + BOARD[1:]), from_redfish(), BOARD),
    ],
    ids=["agent", "no inventory", "other serial", "no NICs", "new NIC", "new machine", "new serial alone", "new UUID"],
)
def test_a_system_uuid_outlasts_inspections_that_report_none_unless_the_machine_is_another(records, first, then, kept):
    assert inspect(records.host(), first, then, then)["system_uuid"] == kept


def test_a_node_is_linked_by_uuid_after_redfish_and_otherwise_by_name_or_address(records):
    free_hosts(records, each=1)
    made = as_running(cluster())
    both, named, addressed = machines = hosts_of(made, "control_plane")
    inspect(both, from_redfish(11), from_agent(11))
    inspect(named, from_agent(12, "SN2"))
    inspect(addressed, from_agent(13, "SN3"))
    nodes = [
        KubeNode("x", system_uuid=BOARD),
        KubeNode(named.name, system_uuid="a" + BOARD[1:]),
        KubeNode("y", system_uuid="b" + BOARD[1:], addresses=frozenset({"198.51.100.13"})),
    ]

    links = match(identities(made, machines), nodes).links

    assert {node.name: (host_id, sign) for host_id, (node, sign) in links.items()} == {
        "x": (str(both.pk), "system_uuid"),
        named.name: (str(named.pk), "name"),
        "y": (str(addressed.pk), "address"),
    }


def test_a_rule_with_a_system_uuid_is_accepted_and_its_note_says_why_it_made_no_address(records):
    rule(bmc_address=BY_UUID, bmc_username="u", bmc_password="p")

    host = discover(records.ironic("ams-1"), from_agent(bmc="192.0.2.9"))

    assert host.bmc_address is None and "no system UUID, which only a Redfish inspection finds" in host.discovery_note


@pytest.mark.parametrize(
    ("template", "facts", "words"),
    [
        (BY_UUID, {"bmc": "192.0.2.9"}, "no system UUID, which only a Redfish inspection finds"),
        ("redfish://{bmc_ip}/Systems/{serial}", {"serial": ""}, "no BMC address and no serial number"),
        ("redfish://{serial}.example.com", {"serial": "a b"}, "makes no valid address"),
    ],
)
def test_a_template_that_cannot_be_filled_is_refused_with_its_cause(records, template, facts, words):
    host = discover(records.ironic("ams-1"), from_agent(**facts))
    asked = {"hosts": [str(host.pk)], "bmc_username": "u", "bmc_password": "p", "bmc_address": template}

    with pytest.raises(InvalidInput, match=words):
        host_records.set_credentials(SYSTEM, asked)


@pytest.mark.parametrize(("then", "uuid"), [(from_agent(), BOARD), (from_agent(2, "SN2"), None)])
def test_hardware_that_the_release_stored_is_corrected(records, then, uuid):
    host, never_inspected = records.host(), records.host("other")
    right = inspect(host, from_redfish(), then)
    nics = [nic | {"ipv6": f"{LINK_LOCAL}%enp0s2"} for nic in right["nics"]]
    Host.objects.filter(pk=host.pk).update(hardware=right | {"hostname": "(none)", "system_uuid": None, "nics": nics})

    importlib.import_module("inventory.migrations.0014_agent_hardware").correct_hardware(apps, None)

    stored = Host.objects.get(pk=host.pk).hardware
    assert (stored["hostname"], stored["nics"][0]["ipv6"], stored["system_uuid"]) == (None, LINK_LOCAL, uuid)
    assert stored == right and Host.objects.get(pk=never_inspected.pk).hardware is None
