"""What the console says of an Ironic in trouble."""

from datetime import timedelta

import pytest
from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.models import Drift, Event, Ironic
from inventory.policy.access import SYSTEM
from inventory.services.failover import evacuation
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.ironics import ironic_records, ironic_status
from inventory.services.ironics.url_changes import compare_at_new_url
from inventory.services.operations import operation_requests
from inventory.services.scheduling.batch_feed import feed_batches
from inventory.services.webhooks.payloads import notice_of
from tests.support.builders import fleet
from tests.support.builders.troubled_fleet import answering_ironic, host_in


@pytest.fixture
def main(db):
    answering_ironic("ams-2", "ams"), answering_ironic("ams-1", "ams")
    return ironic_records.edit_ironic(SYSTEM, "ams-1", {"standby": "ams-2"})


@pytest.mark.parametrize("problem", ["", "credentials_refused"])
def test_rule_2_confirming_a_fence_while_the_old_ironic_answers_needs_an_override(admin_client, problem):
    address = f"/operations/{fleet.waiting_failover().pk}/"
    if problem:
        ironic_status.record_failure(Ironic.objects.get(name="ams-1"), "HTTP 401", problem)

    assert all("ams-1 still answers" in admin_client.get(each).text for each in (address, f"{address}confirm/"))
    assert admin_client.post(f"{address}confirm/", {"key": "k"}).status_code == 400
    assert admin_client.post(f"{address}confirm/", {"key": "k", "override": "on"}).status_code == 302
    assert Event.objects.get(type="operation.confirmed").reason == "Confirmed while ams-1 still answered."


def test_rule_9_an_ironic_that_refuses_us_is_not_down_and_its_silence_counts_from_its_last_answer(admin_client, main):
    long_ago = timezone.now() - timedelta(days=1)
    fleet.observe_ironic("ams-1", last_seen=long_ago, failing_since=long_ago)
    ironic_status.record_failure(main, "HTTP 401", "credentials_refused")

    for address in ("/", "/ironics/ams-1/", "/ironics/ams-1/failover/"):
        assert "refuses our credentials" in admin_client.get(address).text
    ironic_status.record_failure(main, "Cannot connect.")
    main.refresh_from_db()
    assert (main.status, main.access_problem, main.failing_since > long_ago) == ("degraded", "", True)


def test_rule_9_a_plan_tells_hosts_at_risk_from_those_never_checked(admin_client, main):
    fine, failing = host_in(main, "fine"), host_in(main, "failing", error_code="bmc_failed", error_detail="HTTP 401")
    page = admin_client.get("/ironics/ams-1/failover/")

    plan = page.context["plan"]
    assert (plan.checked, plan.unchecked, list(dict(plan.at_risk))) == ([], [fine], [failing])
    assert "No drill to ams-2 has been run." in page.text
    assert "Will move" not in page.text and "Fail over 2 hosts" in page.text
    assert not get_readiness(SYSTEM, "ams-1").ready


def test_rule_9_an_ironic_that_lost_its_database_is_not_drained(admin_client, main):
    host = host_in(main, "web")
    Drift.objects.create(ironic=main, node_uuid=host.node_uuid, kind="missing", host=host, detail="Gone.")
    fleet.observe_ironic("ams-1", lost_database=True)

    assert admin_client.get("/ironics/ams-1/drain/").context["plan"].movable == []
    with pytest.raises(Conflict, match="Recover it first"):
        operation_requests.request_operation(SYSTEM, {"kind": "drain", "ironic": "ams-1"})


def test_a_changed_url_asks_for_care_only_until_the_nodes_are_seen_there(admin_client, main):
    host = host_in(main, "web")
    edited = ironic_records.edit_ironic(SYSTEM, "ams-1", {"url": "http://127.0.0.1:1/other"})
    compare_at_new_url(edited, {})

    page = admin_client.get("/ironics/ams-1/").text
    assert "Check the URL" in admin_client.get("/").text
    assert "since its URL changed" in page and "lost its database" not in page
    assert admin_client.post("/ironics/ams-1/recover/", {"key": "k"}).status_code == 400
    compare_at_new_url(edited, {str(host.node_uuid): {"extra": {}}})
    assert "since its URL changed" not in admin_client.get("/ironics/ams-1/recover/").text


def test_recover_does_not_say_that_no_node_is_missing_from_a_silent_ironic(admin_client, main):
    ironic_status.record_failure(main, "Cannot connect.")

    assert "No node was missing" not in admin_client.get("/ironics/ams-1/recover/").text


def test_a_recovery_keeps_an_unknown_outcome_on_its_host(main):
    host = host_in(main, "web", error_code="outcome_unknown")
    recovery = operation_requests.request_operation(SYSTEM, {"kind": "recover", "ironic": "ams-1"})
    evacuation.open_batch_of(fleet.run_steps(recovery, until="restore_hosts"))
    feed_batches()

    assert fleet.run_steps(host.operations.get()).state == "succeeded"
    host.refresh_from_db()
    assert host.error_code == "outcome_unknown"


def test_webhooks_hear_once_of_an_access_problem_and_of_its_end(main):
    for cause in ("HTTP 401", "HTTP 403"):
        ironic_status.record_failure(main, cause, "credentials_refused")
    ironic_status.record_answer(main, "1.96", main.drivers, [])

    down = set()
    notices = [notice_of(event, down) for event in Event.objects.filter(object="ironic").order_by("pk")]
    assert [notice.type for notice in notices if notice] == ["ironic.access_problem", "ironic.up"]
