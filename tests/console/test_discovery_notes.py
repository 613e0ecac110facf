"""What the pages say of a discovered machine before it is erased, and what they offer."""

import pytest

from tests.support.builders import fleet
from tests.support.builders.discovered import found, make_rule
from tests.support.builders.troubled_fleet import answering_ironic, host_in


@pytest.fixture
def ams(db):
    return answering_ironic("ams-1", "ams")


def test_rule_1_the_dialogs_that_erase_a_host_say_whom_it_resembles(admin_client, ams):
    fleet.make_host("db-1", state="provisioned", serial="SN1")
    host = found(ams, 1)
    fleet.observe_host(host, state="enrolled", managed=True)

    for page in (f"/hosts/{host.pk}/clean/", f"/hosts/bulk/clean/?host={host.pk}"):
        assert "the same serial number as host db-1 (which runs a system)" in admin_client.get(page).text


def test_forgetting_a_discovered_host_says_that_it_is_ignored(admin_client, ams):
    assert "is ignored from then on" in admin_client.get(f"/hosts/{found(ams, 1).pk}/forget/").text


def test_the_rules_tell_holding_from_no_action(admin_client, ams):
    make_rule("keep", action="hold")
    make_rule("racks")

    page = admin_client.get("/inbox/rules/").text

    assert "Keeps it in the inbox" in page and "No action" in page


@pytest.mark.parametrize(("state", "offered"), [("enrolled", True), ("provisioned", False)])
def test_inspecting_is_advised_only_where_it_is_allowed(admin_client, ams, state, offered):
    host = host_in(ams, "web-1", state=state)

    assert ("Inspect the host" in admin_client.get(f"/hosts/{host.pk}/").text) == offered


def test_credentials_are_not_offered_while_an_operation_goes_through_the_agent(admin_client, ams):
    host = found(ams, 1)
    fleet.observe_host(host, state="enrolled", managed=True)
    assert "Add credentials" in admin_client.get(f"/hosts/{host.pk}/").text

    fleet.ask("clean", host)

    assert "Add credentials" not in admin_client.get(f"/hosts/{host.pk}/").text
