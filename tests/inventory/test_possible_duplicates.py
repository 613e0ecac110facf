"""When a rule must leave a discovered machine alone, and what an import may do to a host that discovery knows."""

import pytest

from inventory.base.errors import Conflict
from inventory.models import FormerHost, Host, Intake, Operation
from inventory.policy.access import SYSTEM
from inventory.services.discovery import inbox
from inventory.services.discovery.apply_rules import advance_intakes
from inventory.services.hosts import host_records
from inventory.services.imports.host_import import import_file
from inventory.services.imports.import_report import ImportRefused
from tests.support.builders.agent_reports import discover, mac, provisioning_rule, report, rule

HEADER = "name,bmc_address,bmc_username,bmc_password,boot_mac,running\n"
DNS = "redfish://db-1-bmc.example"


@pytest.fixture
def ams(records):
    return records.ironic("ams-1")


def machine(ams, number=1, **facts):
    return discover(ams, report(mac(number), booted=mac(number), **facts))


def load(text):
    return import_file(SYSTEM, text.encode(), {"site": "ams"})


def refusal(text):
    with pytest.raises(ImportRefused) as refused:
        load(text)
    return refused.value.detail


@pytest.mark.parametrize(
    ("action", "priority", "erases"), [("hold", 1, False), ("hold", 100, False), ("hold", 101, True), ("none", 1, True)]
)
def test_rule_1_a_rule_that_holds_a_machine_outranks_a_later_one_that_erases(ams, action, priority, erases):
    keep = rule("keep", priority=priority, match={"serial": "SN1"}, action=action)
    provisioning_rule()

    host = machine(ams)

    assert (Intake.objects.exists(), "keeps it in the inbox" in host.discovery_note) == (erases, not erases)
    assert keep.armed_at is None


@pytest.mark.parametrize("forgotten", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"bmc_address": None, "state": "provisioned"},
        {"bmc_address": None, "protected": True},
        *({"bmc_address": DNS, "state": state} for state in ("new", "enrolled", "failed")),
        {"bmc_address": DNS, "boot_mac": "be:3a:f2:b6:05:9f"},
        {"bmc_address": "redfish://[2001:db8::9]"},
        {"bmc_address": "redfish://192.0.2.9", "site": "fra"},
        {"bmc_address": DNS, "site": "fra"},
    ],
    ids=str,
)
def test_rule_1_no_rule_acts_while_a_host_cannot_be_told_from_the_machine(records, ams, fields, forgotten):
    other = records.host("db-1", ironic=ams, **fields)
    if forgotten:
        records.request("forget", other)
    provisioning_rule()

    note = machine(ams).discovery_note

    assert "did not provision it" in note and not Intake.objects.exists()
    assert ("db-1" in note) == ("site" not in fields)


@pytest.mark.parametrize("forgotten", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"bmc_address": None, "state": "available"},
        {"bmc_address": DNS, "boot_mac": mac(9), "state": "provisioned"},
        {"bmc_address": "redfish://192.0.2.10", "state": "provisioned"},
    ],
    ids=["fake hardware", "another MAC", "another BMC"],
)
def test_a_host_that_is_plainly_another_machine_stops_no_rule(records, ams, fields, forgotten):
    other = records.host("db-1", ironic=ams, **fields)
    if forgotten:
        records.request("forget", other)
    provisioning_rule()

    assert machine(ams).discovery_note == "Rules that match: all." and Intake.objects.exists()


@pytest.mark.parametrize("by_import", [False, True])
@pytest.mark.parametrize(
    ("field", "old", "new"), [("boot_mac", mac(1), mac(77)), ("bmc_address", "ipmi://192.0.2.9", "ipmi://192.0.2.77")]
)
def test_rule_1_a_machine_is_remembered_when_its_host_is_pointed_elsewhere(records, ams, by_import, field, old, new):
    host = records.host("db-1", **{field: old})
    host_records.edit_host(SYSTEM, host.pk, {"bmc_password": "other"})
    assert not FormerHost.objects.exists()
    if by_import:
        load(f"name,{field}\ndb-1,{new}\n")
    else:
        host_records.edit_host(SYSTEM, host.pk, {field: new})
    provisioning_rule()

    assert "as former host db-1." in machine(ams).discovery_note and not Intake.objects.exists()


@pytest.mark.parametrize("safeguard", ["running", "protected"])
@pytest.mark.parametrize("row", [f"db-1,,,,{mac(77)},", "db-1,redfish://192.0.2.77,,,,"])
def test_an_import_does_not_move_a_safeguard_to_another_machine(records, safeguard, row):
    records.host("db-1", bmc_address="redfish://192.0.2.9", boot_mac=mac(1), **{safeguard: True})

    assert "never points" in refusal(HEADER + row)


def test_a_possible_duplicate_is_noted_with_no_rule_at_all(records, ams):
    records.request("forget", records.host("db-1", state="provisioned", ironic=ams, boot_mac=mac(1)))

    assert machine(ams).discovery_note == (
        "It has the same MAC as former host db-1 (which ran a system or was protected)."
    )


def test_the_same_serial_at_the_same_bmc_is_one_machine_with_another_nic(ams):
    host = machine(ams)

    assert machine(ams, 2).host_id == host.pk
    assert "same serial number as host ams-sn1." in machine(ams, 3, bmc="192.0.2.3").discovery_note
    inbox.ignore_hosts(SYSTEM, {"hosts": [str(host.pk)]})
    assert machine(ams, 2) is None


def test_rule_1_a_rule_stops_when_a_record_of_the_machine_is_entered_meanwhile(records, ams):
    provisioning_rule()
    host = machine(ams)
    records.host("db-1", bmc_address="redfish://192.0.2.9", running=True)

    advance_intakes()

    assert not host.operations.exists() and not Intake.objects.exists()


def test_a_row_is_matched_by_the_bmc_that_a_machine_reported(ams):
    host = machine(ams)

    load(HEADER + "web,redfish://192.0.2.9,u,p,,")

    assert list(Host.objects.values_list("pk", "name", "agent_only")) == [(host.pk, "web", False)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (f"web,ipmi://192.0.2.50,u,p,{mac(1)},", "reported the BMC address 192.0.2.9"),
        (f"web,redfish://192.0.2.9,u,p,{mac(7)},", "its boot MAC is"),
        ("spare,redfish://192.0.2.9,u,p,,", "may be that of ams-sn1"),
    ],
)
def test_rule_1_a_row_cannot_give_a_host_the_bmc_of_another_machine(records, ams, row, cause):
    records.host("spare")
    machine(ams)

    assert cause in refusal(HEADER + row)


def test_the_machines_of_one_chassis_are_imported_with_their_system_paths(ams):
    for number in (1, 2):
        machine(ams, number, serial=f"SN{number}")

    assert "may be that of ams-sn2" in refusal(HEADER + f"a,redfish://192.0.2.9,u,p,{mac(1)},")
    rows = "".join(f"b{n},redfish://192.0.2.9/redfish/v1/Systems/{n},u,p,{mac(n)},\n" for n in (1, 2))
    assert load(HEADER + rows).counts["changed"] == 2


@pytest.mark.parametrize("spelling", ["192.0.2.9", "redfish://192.0.2.9"])
def test_rule_1_a_row_with_another_spelling_of_a_running_hosts_bmc_is_an_error(records, spelling):
    records.host("db-1", state="provisioned", bmc_address="redfish://192.0.2.9/redfish/v1/Systems/1")

    assert "may be that of db-1" in refusal(HEADER + f"r1,{spelling},u,p,,")


def test_one_import_cannot_give_two_nodes_one_bmc(records, ams):
    for name in "ab":
        records.host(name, state="enrolled", ironic=ams, bmc_address=None)

    assert "may be that of a" in refusal(HEADER + "a,ipmi://192.0.2.9,u,p,,\nb,redfish://192.0.2.9,u,p,,")


@pytest.mark.parametrize("begun", [False, True])
def test_rule_1_a_file_that_says_running_stops_a_rule(ams, begun):
    provisioning_rule()
    machine(ams)
    if begun:
        advance_intakes()

    load(HEADER + f"db,redfish://192.0.2.9,u,p,{mac(1)},true")
    Operation.objects.update(state="succeeded")
    advance_intakes()

    assert Host.objects.get().protected and not Intake.objects.exists()
    assert list(Operation.objects.values_list("kind", flat=True)) == ["enroll"] * begun


@pytest.mark.parametrize("state", ["enrolled", "available", "failed"])
def test_rule_1_a_host_that_cannot_take_the_mark_is_protected(records, ams, state):
    host = records.host("db-1", state=state, ironic=ams)
    text = "name,running,protected\ndb-1,true,false\n"

    assert "protected instead" in load(text).reading.problems[-1].message
    assert load(text).counts["unchanged"] == 1
    with pytest.raises(Conflict, match="is protected"):
        records.request("clean", host)


def test_placeholders_overwrite_nothing(records):
    before = records.host("a", failure_domain="r1")

    assert load("name,bmc_username,bmc_password,rack,conductor_group\na,n/a,-,TBD,none\n").counts["unchanged"] == 1
    assert Host.objects.get().bmc_password == before.bmc_password


@pytest.mark.parametrize(
    ("held", "title", "said", "wanted"),
    [
        ("redfish-virtualmedia://192.0.2.9", "redfish_ip", "192.0.2.9", None),
        ("idrac-virtualmedia+http://192.0.2.9:8000/redfish/v1/Systems/1", "bmc_ip", "192.0.2.9", None),
        ("ipmi://192.0.2.9?privilegelevel=OPERATOR", "bmc_address", "192.0.2.9", None),
        ("redfish-virtualmedia://192.0.2.9", "redfish_ip", "192.0.2.10", "redfish-virtualmedia://192.0.2.10"),
        ("redfish-virtualmedia://192.0.2.9", "redfish_ip", "redfish://192.0.2.9", "redfish://192.0.2.9"),
        ("redfish-virtualmedia://192.0.2.9", "ipmi_ip", "192.0.2.9", "ipmi://192.0.2.9"),
        ("ipmi://192.0.2.9", "redfish_ip", "192.0.2.9", "redfish://192.0.2.9"),
    ],
)
def test_a_host_keeps_its_scheme_where_the_file_names_none(records, held, title, said, wanted):
    records.host("a", bmc_address=held)

    load(f"name,{title}\na,{said}\n")

    assert Host.objects.get().bmc_address == (wanted or held)
