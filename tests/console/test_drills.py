"""Asking for a drill, and where its result shows."""

from datetime import timedelta

import pytest
from django.utils import timezone

from inventory.models import Operation
from inventory.policy.access import SYSTEM, Actor
from inventory.services.failover import drills
from inventory.services.failover.drill_results import drill_outcomes, failures_by_cause, last_drill
from inventory.services.ironics import ironic_records
from inventory.services.operations import operation_requests
from inventory.services.operations.cancel import cancel_operation
from tests.support.builders import fleet
from tests.support.builders.drilled import ended_drill
from tests.support.builders.troubled_fleet import MARKUP, answering_ironic, host_in
from tests.support.web.clients import make_user, problem
from tests.support.web.metrics import scrape


@pytest.fixture
def primary(db):
    first, _, _ = (answering_ironic(f"ams-{number}", "ams") for number in (1, 2, 3))
    for name in ("web-1", "web-2", "web-3"):
        host_in(first, name)
    return ironic_records.edit_ironic(SYSTEM, "ams-1", {"standby": "ams-2"})


def ask(api, kind, ironic="ams-1", **params):
    return api.post("/api/v1/operations/", {"kind": kind, "ironic": ironic, "params": params})


def test_a_drill_and_its_schedule_need_another_ironic(api, primary):
    assert "has no standby" in str(problem(ask(api, "drill", "ams-3"), 400))
    assert "Name another Ironic" in str(problem(ask(api, "drill", target="ams-1"), 400))
    assert "needs a standby" in str(problem(api.patch("/api/v1/ironics/ams-3/", {"drill_interval_hours": 24}), 400))
    problem(api.patch("/api/v1/ironics/ams-1/", {"drill_interval_hours": 0}), 400)
    assert api.patch("/api/v1/ironics/ams-1/", {"drill_interval_hours": 24}).json()["drill_interval_hours"] == 24


@pytest.mark.parametrize("kind", ["failover", "drain", "recover"])
def test_rule_11_real_work_supersedes_a_drill_and_a_drill_supersedes_nothing(api, primary, kind):
    drill = ask(api, "drill").json()
    problem(ask(api, "drill"), 409, "operation_open")

    assert ask(api, kind).status_code == 202

    assert Operation.objects.get(pk=drill["id"]).state == "cancelled"
    problem(ask(api, "drill"), 409, "operation_open")


def test_rule_11_a_drill_gives_way_to_another_ironics_failover_to_its_target(primary):
    drill = operation_requests.request_operation(SYSTEM, {"kind": "drill", "ironic": "ams-1"})
    assert drills.recovery_on_target(drill) is None
    request = {"kind": "failover", "ironic": "ams-3", "params": {"target": "ams-2"}}
    failover = fleet.run_steps(operation_requests.request_operation(SYSTEM, request), until="move_hosts")

    assert drills.recovery_on_target(drill) == failover


def test_the_page_asks_for_a_drill_and_shows_the_last_result_by_cause(admin_client, primary):
    assert "Not checked" in admin_client.get("/ironics/ams-1/").text.partition('id="drill"')[2]
    drill = ended_drill(primary, {"web-1": MARKUP, "web-3": MARKUP})
    assert "Drill 3 hosts" in admin_client.get("/ironics/ams-1/drill/").text
    admin_client.post("/ironics/ams-1/drill/", {"key": "k", "target": "ams-2"})
    cancel_operation(SYSTEM, Operation.objects.get(kind="drill", state="queued").pk)

    assert "1 host could move to ams-2, and 2 could not." in admin_client.get("/ironics/ams-1/").text
    for path in ("/ironics/ams-1/", f"/operations/{drill.pk}/"):
        page = admin_client.get(path).text
        assert "2 hosts: &lt;img" in page and MARKUP not in page


def test_a_viewer_sees_only_the_failed_hosts_of_their_sites(primary):
    fleet.make_host("guest", "fra", ironic=primary)
    drill = ended_drill(primary, {"web-1": "No route.", "guest": "No route."})

    (cause,) = failures_by_cause(drill, Actor.for_user(make_user("vera", "viewer", "ams")))

    assert [check.host_name for check in cause.checks] == ["web-1"]


def test_rule_9_a_drill_to_another_target_says_nothing_of_the_standby(api, primary):
    ended_drill(primary, {"web-1": "No route."})
    ended_drill(primary, {}, target="ams-3")

    assert last_drill(primary, primary.standby).counts == {"passed": 2, "failed": 1, "not_checked": 0}
    assert sorted(each.problem for each in drill_outcomes(primary, primary.standby).values()) == ["", "", "No route."]
    assert scrape(api)["drill_succeeded ams-1 ams"] == 0


def test_the_metrics_give_the_last_result_and_say_when_a_drill_is_overdue(api, primary):
    ended_drill(primary, {"web-1": "No route."})
    Operation.objects.update(finished_at=timezone.now() - timedelta(days=9))
    ended = timezone.now() - timedelta(hours=3)
    latest = Operation.objects.filter(pk=ended_drill(primary, {}).pk)
    latest.update(started_at=ended - timedelta(seconds=40), finished_at=ended)

    for hours, overdue in ((None, 0), (2, 0), (1, 1)):
        ironic_records.edit_ironic(SYSTEM, "ams-1", {"drill_interval_hours": hours})
        seen = scrape(api)
        assert seen["drill_overdue ams-1 ams"] == overdue

    assert (seen["drill_succeeded ams-1 ams"], seen["drill_duration_seconds ams-1 ams"]) == (1, 40)
    assert (seen["drill_hosts ams-1 passed ams"], seen["drill_hosts ams-1 failed ams"]) == (3, 0)
    assert seen["drill_age_seconds ams-1 ams"] >= 3 * 3600
    assert "drill_succeeded ams-2 ams" not in seen


def test_only_the_latest_drills_keep_their_hosts(primary, monkeypatch):
    monkeypatch.setattr(drills, "KEPT_DRILLS", 1)

    made = [ended_drill(primary, {}) for _ in range(3)]

    assert [drill.drill_checks.count() for drill in made] == [0, 3, 3]
