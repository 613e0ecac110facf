"""Why things were changed, and finding, exporting and dropping events."""

import csv
import io
import json
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from console import audit_export
from inventory import events
from inventory.base import context
from inventory.base.reasons import with_reason
from inventory.models import Batch, Event, Operation
from inventory.policy.access import SYSTEM
from inventory.services import retention, sites
from inventory.services.accounts import user_accounts
from inventory.services.failover import evacuation
from inventory.services.operations import operation_requests
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders import fleet
from tests.support.web.clients import client_for, problem


def why(reason):
    return {"headers": {"Ironyard-Reason": reason}}


def listed(api, **query):
    return api.get("/api/v1/events/", query).json()["results"]


def exported(api, **query):
    async def read(response):
        return b"".join([part async for part in response.streaming_content]).decode()

    return async_to_sync(read)(api.get("/api/v1/events/export/", query))


@pytest.fixture
def host(db):
    return fleet.make_host(state="available", ironic=fleet.make_ironic())


def test_a_reason_is_stored_with_before_and_after_and_does_not_reach_the_next_request(api, host):
    as_sent = "Störung\t42".encode().decode("latin-1")
    api.patch(f"/api/v1/hosts/{host.pk}/", {"protected": True}, **why(as_sent))
    api.patch(f"/api/v1/hosts/{host.pk}/", {"protected": False})

    first, second = listed(api, type="host.edited")
    assert (first["actor"], first["reason"], second["reason"]) == ("root", "Störung 42", "")
    assert first["changes"] == {"protected": {"before": False, "after": True}}


def test_a_reason_that_is_too_long_is_refused_and_nothing_is_changed(api):
    body = problem(api.post("/api/v1/sites/", {"name": "ams"}, **why("x" * 501)), 400, "invalid")

    assert list(body["errors"]) == ["Ironyard-Reason"] and not listed(api, object="site")


def test_an_event_names_its_request(api):
    token = context.request_id.set("request-1")
    fleet.make_site()
    context.request_id.reset(token)

    assert [event["type"] for event in listed(api, request_id="request-1")] == ["site.created"]


def test_a_batchs_operations_inherit_its_reason_and_whoever_controls_them_does_not(api, host):
    batch = api.post("/api/v1/batches/", {"kind": "inspect", "hosts": [str(host.pk)]}, **why("CHG-7")).json()
    feed_batches()
    operation = Operation.objects.get()
    fleet.run_steps(operation, until="inspect")
    api.post(f"/api/v1/operations/{operation.pk}/cancel/")

    assert batch["reason"] == operation.reason == "CHG-7"
    *work, cancellation = listed(api, object="operation")
    assert {event["reason"] for event in work} == {"CHG-7"} and cancellation["reason"] == ""


def test_a_failovers_batch_inherits_its_reason(host):
    request = {"kind": "failover", "ironic": "ams-1", "params": {"target": fleet.make_ironic("ams-2").name}}
    with with_reason("The room is flooded"):
        failover = operation_requests.request_operation(SYSTEM, request)
    evacuation.open_batch_of(failover)

    assert Batch.objects.get().reason == "The room is flooded"


def test_a_dialog_takes_a_reason_and_keeps_it_when_it_refuses(admin_client, host):
    address, fields = f"/hosts/{host.pk}/clean/", {"key": "key", "why": "Back to the lessor"}
    assert 'value="Back to the lessor"' in admin_client.post(address, fields).text

    page = admin_client.post(address, fields | {"typed_name": host.name}, follow=True).text

    assert "<dd>Back to the lessor</dd>" in page
    assert "Why:</span> Back to the lessor" in admin_client.get("/audit/?reason=LESSOR&site=ams").text


def test_issuing_a_sign_in_link_is_recorded_without_the_link(api):
    code = user_accounts.issue_sign_in_code(SYSTEM, "root")

    [event] = listed(api, type="user.sign_in_link_issued")
    assert event["id"] == "root" and code not in json.dumps(event)


def test_events_outlive_their_host_and_site_and_are_found_by_its_name(api):
    fleet.make_site("fra")
    host = fleet.make_host()
    fleet.ask("forget", host)
    fleet.run_steps(Operation.objects.get())
    sites.delete_site(SYSTEM, "ams")

    types = [event["type"] for event in listed(api, site="ams")]
    assert types[:2] == ["site.created", "host.created"] and types[-1] == "site.deleted"
    assert types.count("site.created") == 1


def test_events_are_filtered_by_time(api):
    fleet.make_site("old")
    Event.objects.update(time="2020-01-01T12:00Z")
    fleet.make_site("new")

    assert [event["id"] for event in listed(api, object="site", after="2020-01-01T12:01")] == ["new"]
    assert [event["id"] for event in listed(api, object="site", before="2020-01-02T10:01+22:00")] == ["old"]
    problem(api.get("/api/v1/events/", {"after": "0001-01-01T00:00+01:00"}), 400, "invalid")
    problem(api.get("/api/v1/events/export/?after=yesterday"), 400, "invalid")
    problem(api.get("/api/v1/events/export/?format=pdf"), 400, "invalid")


def test_an_export_holds_what_its_user_may_list_however_many_parts_it_takes(db, monkeypatch):
    monkeypatch.setattr(audit_export, "PART_SIZE", 2)
    for name in ("a", "b", "c"):
        fleet.make_host(name), fleet.make_host(f"fra-{name}", "fra")
    viewer = client_for("vera", "viewer", "ams")

    text = exported(viewer, format="jsonl")

    assert [json.loads(line) for line in text.splitlines()] == listed(viewer) and '"fra"' not in text
    rows = list(csv.DictReader(io.StringIO(exported(viewer, type="host.created"))))
    assert [json.loads(row["data"])["name"] for row in rows] == ["a", "b", "c"]


@pytest.mark.parametrize(("reason", "cell"), [("=1+1", "'=1+1"), ("a; =1+1", r'"a\u003b =1+1"')])
def test_a_reason_in_csv_is_no_formula_and_is_not_lost(api, reason, cell):
    api.post("/api/v1/sites/", {"name": "ams"}, **why(reason))

    assert [row["reason"] for row in csv.DictReader(io.StringIO(exported(api, object="site")))] == [cell]


def old_events(count):
    for number in range(count):
        fleet.make_site(f"site-{number}")
    Event.objects.update(time=timezone.now() - timedelta(days=31))
    events.number_events()


def test_retention_is_off_by_default_works_in_batches_and_never_reuses_a_number(db, settings, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_SIZE", 3)
    old_events(5)
    assert retention.drop_old_events() == 0

    settings.AUDIT_RETENTION_DAYS = 30
    assert [retention.drop_old_events() for _ in range(3)] == [3, 1, 0]

    fleet.make_site()
    assert events.kept_range() == (5, 6)


def test_retention_leaves_no_gap(db, settings):
    settings.AUDIT_RETENTION_DAYS = 30
    old_events(5)
    Event.objects.filter(seq=3).update(time=timezone.now() - timedelta(days=29))

    assert (retention.drop_old_events(), retention.drop_old_events(), events.kept_range()) == (2, 0, (3, 5))
