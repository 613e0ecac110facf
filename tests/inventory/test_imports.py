import json
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from inventory.base.encryption import MASK
from inventory.base.errors import Conflict, Forbidden, InvalidInput
from inventory.models import Event, FailureDomain, Host, Operation
from inventory.policy.access import SYSTEM, Actor
from inventory.services.imports.host_import import import_file
from inventory.services.imports.import_report import ImportRefused
from tests.support.builders import fleet
from tests.support.builders.files import PASSWORD, bmc, mac, row, table
from tests.support.web.clients import make_user

NO_BMC = {"bmc_address": None, "bmc_username": "", "bmc_password": ""}


@pytest.fixture(autouse=True)
def ams(db):
    return fleet.make_site("ams")


def load(*rows, actor=SYSTEM, **options):
    return import_file(actor, table(*rows), {"site": "ams"} | options)


def outcomes(report):
    return [each.outcome for each in report.rows]


def said(report):
    return " ".join(problem.message for problem in report.reading.problems)


def refusal(*rows, **options):
    before = list(Host.objects.order_by("pk").values()), Event.objects.count()
    with pytest.raises(ImportRefused) as refused:
        load(*rows, **options)
    assert (list(Host.objects.order_by("pk").values()), Event.objects.count()) == before
    return said(refused.value.report)


def with_node(name="web-1", number=1, given=None, **observed):
    ironic = fleet.Ironic.objects.first() or fleet.make_ironic()
    node = {"ironic": ironic, "node_uuid": uuid4(), "state": "provisioned", "macs": [mac(number), mac(number + 100)]}
    return fleet.make_host(name, given={"boot_mac": mac(number)} | (given or {}), **node | observed)


def discovered(**observed):
    return with_node("ams-x1", given=NO_BMC, state="discovered", managed=False, agent_only=True, **observed)


def test_rule_1_an_import_creates_records_and_asks_for_nothing():
    report = load(row(1, failure_domain="r1"), row(2, running="true"), {"name": "bare"})

    one, two = Host.objects.get(name="web-1"), Host.objects.get(name="web-2")
    assert (one.state, one.bmc_password, one.failure_domain.name, one.version) == ("new", PASSWORD, "r1", 1)
    assert one.bmc_identity == one.bmc.identity
    assert report.ready == {"enroll": [one.pk], "adopt": [two.pk]}
    assert Event.objects.filter(type="host.created").count() == 3
    assert not Operation.objects.exists()
    with pytest.raises(Conflict, match="only be adopted"):
        fleet.ask("enroll", two)


def test_a_preview_tells_each_change_and_only_reads():
    fleet.make_host("web-1")
    rows = row(1, failure_domain="r1"), row(2, failure_domain="r2"), row(3, boot_mac="nonsense")

    with CaptureQueriesContext(connection) as queries:
        preview = load(*rows, dry_run=True)

    assert all(query["sql"].startswith("SELECT") and " FOR " not in query["sql"] for query in queries)
    assert outcomes(preview) == ["changed", "created", "refused"]
    assert preview.rows[0].changes == {
        "failure_domain": {"before": None, "after": "r1"},
        "boot_mac": {"before": None, "after": mac(1)},
        "bmc_password": {"before": MASK, "after": MASK},
    }
    done = import_file(SYSTEM, table(*rows), {"site": "ams", "skip_errors": True}, shown_plan=preview.plan)
    assert [each.changes for each in done.rows] == [each.changes for each in preview.rows]
    assert Host.objects.get(name="web-1").failure_domain.name == "r1"


def test_rule_6_no_password_is_in_a_report_an_event_or_a_column():
    fleet.make_host("web-1")
    report = load(row(1), row(2))

    written = [report.as_json(), list(Event.objects.values()), list(Host.objects.values())]
    assert PASSWORD not in json.dumps(written, default=str)


def test_one_bad_row_stops_all_unless_it_is_to_be_skipped():
    rows = row(1, failure_domain="r1"), row(2, failure_domain="r2", conductor_group="no good")

    refusal(*rows)
    assert not FailureDomain.objects.exists()
    assert outcomes(load(*rows, skip_errors=True)) == ["created", "refused"]
    assert [domain.name for domain in FailureDomain.objects.all()] == ["r1"]


def test_skipping_errors_does_not_pass_a_file_with_nothing_good_in_it():
    refusal(row(1, boot_mac="nonsense"), skip_errors=True)
    with pytest.raises(ImportRefused):
        import_file(SYSTEM, b"", {"site": "ams", "skip_errors": True})


def test_repeating_an_import_writes_nothing():
    discovered()
    rows = row(101), row(2, running="yes", labels='{"a": "b"}', root_device='{"deviceName": "/dev/sda"}')
    load(*rows)
    before = list(Host.objects.order_by("pk").values()), Event.objects.count()

    assert outcomes(load(*rows)) == ["unchanged", "unchanged"]
    assert (list(Host.objects.order_by("pk").values()), Event.objects.count()) == before


def test_what_the_file_does_not_say_is_left_and_no_safeguard_is_lifted():
    given = {"protected": True, "running": True, "labels": {"a": "1"}, "root_device": {"wwn": "0x1"}}
    host = fleet.make_host(given=given | {"failure_domain": "r1", "boot_mac": mac(1)})
    blanks = dict.fromkeys([*row(1), "failure_domain", "root_device"], "")

    report = load(blanks | {"name": "web-1", "protected": "false", "running": "false", "labels": '{"b": "2"}'})

    host.refresh_from_db()
    assert list(report.rows[0].changes) == ["labels"]
    assert (host.labels, host.protected, host.marked_running) == ({"a": "1", "b": "2"}, True, True)
    assert (host.bmc_password, host.boot_mac, host.root_device) == (fleet.BMC_PASSWORD, mac(1), {"wwn": "0x1"})
    assert "stays protected" in said(report) and "stays marked" in said(report)


def test_another_spelling_is_no_change():
    with_node(given={"bmc_address": "ipmi://127.0.0.1:623", "root_device": {"name": "/dev/sda"}})

    again = {"name": "web-1", "bmc_address": "127.0.0.1", "root_device": '{"deviceName": "/dev/sda"}'}
    assert outcomes(load(again)) == ["unchanged"]


def test_a_new_password_is_passed_on_to_the_node_as_an_edit_would_be():
    before = with_node()
    load(row(1))

    host = Host.objects.get()
    assert (host.bmc_password, host.bmc_edited, host.state) == (PASSWORD, True, "provisioned")
    assert (host.generation, host.version) == (before.generation + 1, before.version + 1)
    assert Event.objects.get(type="host.edited").changes == {"bmc_password": {"before": MASK, "after": MASK}}


@pytest.mark.parametrize("other", [{"boot_mac": mac(9)}, {"bmc_address": bmc("other")}])
def test_only_a_host_without_a_node_can_be_pointed_at_another_machine(other):
    host = with_node()
    assert "edit the host" in refusal(row(1) | other)

    fleet.observe_host(host, ironic=None, node_uuid=None, state="new", macs=[])
    assert outcomes(load(row(1) | other)) == ["changed"]


def test_a_node_with_no_boot_mac_takes_only_one_of_its_own():
    with_node(boot_mac=None)

    assert "no interface" in refusal(row(1, boot_mac=mac(9)))
    assert load(row(1)).rows[0].changes["boot_mac"]["after"] == mac(1)


def test_a_host_with_an_open_operation_stays_the_same_machine():
    fleet.make_ironic()
    fleet.ask("enroll", fleet.make_host())

    assert "is open" in refusal(row(1))
    assert "being enrolled, so it is protected" in said(load({"name": "web-1", "running": "true"}))


def test_a_row_that_matches_two_hosts_is_refused():
    load(row(1), row(2))

    assert "two hosts: web-1 by its name, and web-2 by its MAC" in refusal(row(1, boot_mac=mac(2)))
    assert "two hosts" in refusal(row(1, bmc_address=bmc("web-2")))


def test_a_known_machine_under_another_name_is_a_duplicate():
    with_node()

    assert "Host web-1 in ams has this MAC" in refusal(row(2, boot_mac=mac(101).upper()))
    assert "Host web-1 in ams has this BMC" in refusal(row(2, bmc_address=bmc("web-1")))


def test_two_rows_cannot_both_be_one_host():
    discovered()

    assert "same host" in refusal(row(1), row(101), skip_errors=True)


def test_skipping_a_running_row_does_not_let_its_double_be_enrolled():
    report = load(row(1), row(2, name="web-1", site="ams", running="true"), row(3), skip_errors=True)

    assert outcomes(report) == ["refused", "refused", "created"]


@pytest.mark.parametrize("boot_mac", [mac(1), None])
def test_a_row_completes_the_discovered_host_that_has_its_mac(boot_mac):
    before = discovered(boot_mac=boot_mac)

    report = load(row(101))

    host = Host.objects.get()
    assert (host.pk, host.name, host.state, host.agent_only) == (before.pk, "web-101", "discovered", False)
    assert (host.boot_mac, host.bmc_password) == (boot_mac or mac(101), PASSWORD)
    assert report.ready["enroll"] == [host.pk]


def test_a_running_machine_is_not_made_ready_to_enroll_by_its_discovery():
    discovered()

    report = load(row(1, running="true"))

    assert "booted the discovery agent" in said(report)
    assert Host.objects.get().protected and report.ready == {"enroll": [], "adopt": []}


def test_a_watched_host_takes_its_credentials_and_keeps_its_name():
    fleet.observe_host(with_node(given={"bmc_password": ""}, managed=False), name="metal3~web-1")

    load(row(1))

    host = Host.objects.get()
    assert (host.name, host.managed, host.bmc_password) == ("metal3~web-1", False, PASSWORD)


def test_a_mac_in_another_site_is_refused_and_its_holder_named_only_to_those_who_see_it():
    fleet.make_host("secret-1", "fra", {"boot_mac": mac(1)})
    operator = Actor.for_user(make_user("olga", "operator", "ams"))

    assert "secret-1 in fra" in refusal(row(1))
    hidden = refusal(row(1), actor=operator)
    assert "cannot see" in hidden and "secret-1" not in hidden and "fra" not in hidden


def test_each_row_goes_to_its_own_site_unless_that_conflicts():
    fleet.make_site("fra")
    rows = row(1, site="ams"), row(2, name="web-1", site="fra")

    assert "Its site is fra" in refusal(*rows)
    assert "no site named lon" in refusal(row(1, site="lon"), site=None)
    assert "names no site" in refusal(rows[0], row(3), site=None)
    with pytest.raises(InvalidInput, match="which site"):
        load(row(1), site=None)
    load(*rows, site=None)
    assert sorted(Host.objects.values_list("site__name", "name")) == [("ams", "web-1"), ("fra", "web-1")]


def test_even_a_preview_needs_the_operator_role_for_each_site():
    fleet.make_site("fra")
    viewer, operator = (Actor.for_user(make_user(role, role, "ams")) for role in ("viewer", "operator"))

    for actor, site in ((viewer, "ams"), (viewer, None), (operator, "fra")):
        with pytest.raises(Forbidden):
            load(row(1), actor=actor, site=site, dry_run=True)
    assert "operator role for site fra" in refusal(row(1, site="fra"), actor=operator, site=None)


def test_the_number_of_queries_does_not_grow_with_the_rows():
    def queries(numbers, **more):
        with CaptureQueriesContext(connection) as captured:
            load(*(row(each, failure_domain=f"{len(more)}-{each}", **more) for each in numbers))
        return len(captured)

    few, many = range(1, 3), range(3, 100)
    assert queries(few) == queries(many)
    assert queries(few, bmc_password="other") == queries(many, bmc_password="other")
