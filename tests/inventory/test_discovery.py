"""Discovery by our records alone. The nodes here are written by hand; tests/workflows has the real Ironic."""

import uuid
from datetime import timedelta

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from inventory.base.errors import Conflict, Forbidden, InvalidInput, OperationFailed
from inventory.machine.names import discovered_name, name_problem
from inventory.models import Allocation, DriftKind, Event, FormerHost, Host, Intake, Operation
from inventory.policy.access import SYSTEM
from inventory.services import images, sites
from inventory.services.discovery import discovery_rules, inbox
from inventory.services.discovery.apply_rules import advance_intakes
from inventory.services.hosts import host_records
from tests.support.builders.agent_reports import discover, mac, provisioning_rule, report, rule
from tests.support.builders.by_hand import dispatch, fresh, run_steps
from tests.support.stepping import poll

VIRTUAL = "02:00:00:00:00:99"


@pytest.fixture
def ams(records):
    return records.ironic("ams-1")


def test_a_discovered_machine_keeps_its_inventory_and_the_nic_that_booted(ams):
    host = discover(ams, report(mac(1), "00:00:00:00:00:00", mac(2), booted=f"01-{mac(2).replace(':', '-')}"))

    assert (host.name, host.state, host.managed, host.agent_only) == ("ams-sn1", "discovered", False, True)
    assert (host.boot_mac, host.macs) == (mac(2), [mac(1), mac(2)])
    assert host.archive.inventory["inventory"]["hostname"] == "debian"
    assert Event.objects.get(type="host.discovered").data["proposed_bmc_address"] == "redfish://192.0.2.9"


def test_an_iso_boot_leaves_the_boot_nic_unknown_and_proposes_virtual_media(ams):
    host = discover(ams, report(mac(1), mac(2), bmc="0.0.0.0", bmc_v6address="2001:db8:0::9"))

    host_records.set_credentials(SYSTEM, {"hosts": [str(host.pk)], "bmc_username": "u", "bmc_password": "p"})

    host.refresh_from_db()
    assert (host.boot_mac, host.bmc_address, host.agent_only) == (None, "redfish-virtualmedia://[2001:db8::9]", False)


def test_credentials_for_a_machine_that_reported_no_bmc_are_refused_for_all(ams):
    both = [discover(ams, report(mac(1))), discover(ams, report(mac(2), serial="SN2", bmc="0.0.0.0"))]

    with pytest.raises(InvalidInput, match="ams-sn2 has reported no BMC address"):
        host_records.set_credentials(
            SYSTEM, {"hosts": [str(h.pk) for h in both], "bmc_username": "u", "bmc_password": "p"}
        )

    assert not Host.objects.filter(agent_only=False).exists()


@pytest.mark.parametrize(
    ("template", "facts", "names"),
    [
        ("{site}-{serial}", {"serial": "Not Specified"}, ["ams-525400000001", "ams-525400000002"]),
        ("{site}-{serial}", {"serial": "AB_12/3\0"}, ["ams-ab-12-3", "ams-ab-12-3-000002"]),
        ("{hostname}", {"hostname": "debian"}, ["525400000001", "525400000002"]),
        ("{hostname}", {"hostname": "Node7.example.com"}, ["node7", "node7-000002"]),
        ("n-{ip}", {}, ["n-198-51-100-7", "n-198-51-100-7-000002"]),
        ("{boot_mac}", {}, ["52-54-00-00-00-01", "52-54-00-00-00-02"]),
    ],
)
def test_names_follow_the_template_and_stay_unique(records, template, facts, names):
    sites.edit_site(SYSTEM, "ams", {"name_template": template})
    ironic = records.ironic("ams-1")

    made = [discover(ironic, report(mac(n), booted=mac(n), bmc=f"192.0.2.{n}", **facts)) for n in (1, 2)]
    sites.edit_site(SYSTEM, "ams", {"name_template": "other-{serial}"})

    assert [Host.objects.get(pk=host.pk).name for host in made] == names


@seed(5)
@settings(max_examples=150, database=None, deadline=None)
@given(
    st.lists(st.sampled_from(["{site}", "{serial}", "{hostname}", "{node_uuid}", "-", ".", "É", "X" * 70]), max_size=5),
    st.none() | st.text(),
    st.uuids(),
    st.integers(0, 4),
)
@pytest.mark.slow
def test_any_template_and_any_facts_give_a_free_rfc_1123_label(parts, fact, node_uuid, clashes):
    facts = {"site": "ams", "serial": fact, "hostname": fact, "mac": mac(1), "node_uuid": str(node_uuid)}
    taken = set()
    for _ in range(clashes):
        name = discovered_name("".join(parts), facts, taken.__contains__)
        assert name_problem(name) is None and "." not in name and name not in taken
        taken.add(name)
        facts["node_uuid"] = str(uuid.uuid5(node_uuid, name))


def test_a_machine_that_two_ironics_see_is_one_host(records, ams):
    host = discover(ams, report(mac(1), mac(2), booted=mac(2)))

    finding = discover(records.ironic("fra-1", "fra"), report(mac(1), mac(2)))

    assert (finding.kind, finding.host_id, Host.objects.count()) == (DriftKind.DISCOVERED, host.pk, 1)


@pytest.mark.parametrize("known_by", [{"boot_mac": mac(1)}, {"bmc_address": "ipmi://192.0.2.9"}])
def test_a_machine_that_is_a_host_already_is_not_added(records, ams, known_by):
    host = records.host(**known_by)

    assert discover(ams, report(mac(1), mac(2), booted=mac(2))).host_id == host.pk


@pytest.mark.parametrize("shared", [VIRTUAL, "be:3a:f2:b6:05:9f"])
@pytest.mark.parametrize("serials", [("SN1", "SN2"), ("", "")])
def test_two_servers_that_share_a_virtual_nic_stay_two_hosts(ams, shared, serials):
    made = [discover(ams, report(shared, mac(n), serial=serial)) for n, serial in enumerate(serials, 1)]

    assert [(host.state, host.twin) for host in made] == [("discovered", None)] * 2


def test_an_ignored_machine_stays_away_until_it_is_let_back_in(records, ams):
    host = discover(ams, report(mac(1)))

    inbox.ignore_hosts(SYSTEM, {"hosts": [str(host.pk)]})
    assert discover(records.ironic("ams-2"), report(mac(1))) is None

    inbox.stop_ignoring(SYSTEM, host.pk)
    assert discover(ams, report(mac(1)), node_uuid=host.node_uuid).name == host.name


def test_only_hosts_in_the_inbox_can_be_ignored(records, ams):
    chosen = [discover(ams, report(mac(1))), records.host(state="provisioned", ironic=ams)]

    with pytest.raises(Conflict, match="past the inbox"):
        inbox.ignore_hosts(SYSTEM, {"hosts": [str(host.pk) for host in chosen]})

    assert Host.objects.count() == 2


@pytest.mark.parametrize("kind", ["clean", "adopt", "inspect"])
def test_a_discovered_host_must_be_enrolled_first(records, ams, kind):
    with pytest.raises(Conflict, match="Enroll it first"):
        records.request(kind, discover(ams, report(mac(1))))


def test_a_host_marked_as_running_can_only_be_adopted(records, ams):
    host = records.host(running=True)

    with pytest.raises(Conflict, match="can only be adopted"):
        records.request("enroll", host)
    assert records.request("adopt", host).state == "queued"


def test_rules_set_labels_domain_and_credential_and_the_first_wins(ams):
    rule("late", priority=200, labels={"role": "spare", "model": "{product}"}, failure_domain="elsewhere")
    rule("racks", match={"switch": "AMS-{rack}-tor-?"}, failure_domain="rack-{rack}", labels={"role": "compute"})
    rule("secret", match={"bmc_ip": "192.0.2.0/24"}, bmc_username="root", bmc_password="marker-password")
    rule("unfit", match={"product": "R7*"}, labels={"gpu": "yes"})

    host = discover(ams, report(mac(1), booted=mac(1)))

    assert (host.labels, host.failure_domain.name) == ({"role": "compute", "model": "R650"}, "rack-r7")
    assert (host.bmc_address, host.bmc_password, host.agent_only) == ("redfish://192.0.2.9", "marker-password", False)
    assert not Intake.objects.exists()
    assert "marker-password" not in str(list(Event.objects.values()))


def test_rule_1_a_machine_that_reports_another_hosts_bmc_gets_no_credential(records, ams):
    records.host(state="provisioned", bmc_address="ipmi://192.0.2.9", boot_mac=mac(9))
    rule(bmc_username="root", bmc_password="p")

    host = discover(ams, report(mac(1)))

    assert (host.bmc_address, host.agent_only) == (None, True)
    assert "may be that of h" in host.discovery_note


def test_a_rule_that_erases_needs_an_admin_who_was_told(records):
    asked = {"name": "wipe", "site": "ams", "action": "provision", "image": "os"}
    with pytest.raises(InvalidInput, match="erases every disk"):
        discovery_rules.create_rule(SYSTEM, asked)
    with pytest.raises(Forbidden):
        discovery_rules.create_rule(records.operator("olga", "ams"), asked | {"erase_disks": True})

    discovery_rules.create_rule(SYSTEM, asked | {"erase_disks": True, "match": {"product": "R650"}})

    with pytest.raises(InvalidInput, match="erases every disk"):
        discovery_rules.edit_rule(SYSTEM, "wipe", {"match": {}})
    with pytest.raises(Conflict, match="Discovery rule wipe"):
        images.delete_image(SYSTEM, "os")


@pytest.mark.parametrize(
    "fields",
    [
        {"match": {"colour": "red"}},
        {"match": {"ip": "10.0.0.*"}},
        {"match": {"serial": "*a*a*a*a*b"}},
        {"match": {"switch": "{a}-{a}"}},
        {"failure_domain": "{rack}"},
        {"labels": {"x": "{product.__class__}"}},
        {"bmc_address": "redfish://192.0.2.1"},
        {"bmc_username": "root"},
    ],
)
def test_a_bad_rule_is_refused(records, fields):
    with pytest.raises(InvalidInput):
        rule(**fields)


@pytest.mark.parametrize(
    "shared",
    [{"boot_mac": mac(1)}, {"bmc_address": "ipmi://192.0.2.9"}, {"serial": "SN1"}, {"marked_running": True}],
    ids=["its MAC", "its BMC", "its serial", "nothing to tell it by"],
)
def test_rule_1_no_rule_acts_on_a_machine_that_may_have_been_a_host(records, ams, shared):
    former = records.host()
    Host.objects.filter(pk=former.pk).update(**shared)
    records.request("forget", former)
    provisioning_rule()

    host = discover(ams, report(mac(1), booted=mac(1)))
    advance_intakes()

    assert "Rule all did not provision it" in host.discovery_note
    assert not host.operations.exists() and FormerHost.objects.count() == 1


def test_rule_1_no_rule_acts_on_a_node_that_is_older_than_itself(ams):
    provisioning_rule()

    host = discover(ams, report(mac(1)), age=timedelta(minutes=1))

    assert "before the rule was saved" in host.discovery_note and not Intake.objects.exists()


@pytest.mark.parametrize("disturbance", ["failure", "edited rule", "protection", "allocation"])
def test_rule_1_a_rule_stops_short_of_erasing_when_anything_goes_otherwise(ams, disturbance):
    provisioning_rule()
    host = discover(ams, report(mac(1)))
    advance_intakes()
    Operation.objects.filter(kind="enroll").update(state="failed" if disturbance == "failure" else "succeeded")
    Host.objects.update(state="enrolled", managed=True, operation=None, protected=disturbance == "protection")
    if disturbance == "edited rule":
        discovery_rules.edit_rule(SYSTEM, "all", {"action": "none"})
    if disturbance == "allocation":
        Host.objects.update(allocation=Allocation.objects.create(name="ml", count=1))

    advance_intakes()

    assert list(host.operations.values_list("kind", "actor")) == [("enroll", "(rule all)")]
    assert "matches the rule all" in host.operations.get().reason
    assert not Intake.objects.exists()


@pytest.mark.parametrize(("disturbance", "code"), [(None, None), ("edit", "plan_changed"), ("twin", "duplicate")])
def test_rule_1_a_rule_onboards_in_one_operation_which_stops_where_the_rule_would(records, ams, disturbance, code):
    fields = {"action": "onboard", "bmc_username": "u", "bmc_password": "p"}
    with pytest.raises(InvalidInput, match="erases every disk"):
        rule(**fields)
    rule(**fields, erase_disks=True)
    host = discover(ams, report(mac(1)))
    advance_intakes()
    dispatch()
    operation = host.operations.get(kind="onboard")
    run_steps(operation, until="choose_profile")
    if disturbance == "edit":
        discovery_rules.edit_rule(SYSTEM, "all", {"action": "none"})
    elif disturbance == "twin":
        Host.objects.filter(pk=records.host(running=True).pk).update(serial=host.serial)

    if code:
        with pytest.raises(OperationFailed) as failure:
            poll(operation, "choose_profile")
        assert failure.value.code == code
    else:
        assert poll(operation, "choose_profile")
        run_steps(operation)
        advance_intakes()
        assert (fresh(host).state, host.operations.count()) == ("available", 1)
        assert "has onboarded it" in fresh(host).discovery_note


def test_an_admin_can_drop_a_former_host_that_holds_the_rules_back(records, ams):
    former = records.host(running=True)
    records.request("forget", former)
    provisioning_rule()
    assert "did not provision" in discover(ams, report(mac(1))).discovery_note

    inbox.delete_former_host(SYSTEM, former.pk)

    assert discover(ams, report(mac(2), serial="SN2", bmc="192.0.2.10")).pk == Intake.objects.get().pk
