"""Batches and exports of the hosts that a selector matches, and a batch's dry run."""

import pytest

from inventory.models import Batch, Event, Operation
from inventory.services.hosts import host_choice
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders import fleet
from tests.support.builders.inspected import inspect
from tests.support.web.clients import client_for, problem

DB = {"kind": "clean", "selector": "labels.role=db"}


@pytest.fixture(autouse=True)
def hosts(db):
    ready = {"state": "available", "managed": True, "ironic": fleet.make_ironic()}
    return [
        fleet.make_host("db-2", labels={"role": "db"}, protected=True, **ready),
        fleet.make_host("db-1", labels={"role": "db"}, **ready),
        fleet.make_host("web-1", **ready),
    ]


def post(client, body, route="batches/", **headers):
    return client.post(f"/api/v1/{route}", body, format="json", headers=headers)


def names_in(answer):
    assert answer.status_code == 202, answer.content
    return [item.subject_name for item in Batch.objects.get(pk=answer.json()["id"]).items.order_by("id")]


def test_a_batch_takes_the_hosts_that_match_in_the_order_of_their_names(api):
    assert names_in(post(api, DB)) == ["db-1", "db-2"]


@pytest.mark.parametrize("dry_run", [False, True])
def test_rule_1_no_choice_of_hosts_ever_means_all_of_them(api, dry_run):
    for choice, field in [
        ({}, "hosts"),
        ({"hosts": []}, "hosts"),
        ({"hosts": ["web-1"], "selector": "site=ams"}, "hosts"),
        *(({"selector": text}, "selector") for text in ("", " ", ",", None, [], {}, "rack=r1", "labels.role=none")),
    ]:
        refused = problem(post(api, {"kind": "clean", "dry_run": dry_run, **choice}), 400, "invalid")
        assert list(refused["errors"]) == [field], choice
    assert not Batch.objects.exists()


def test_a_selector_that_matches_too_many_is_refused(api, monkeypatch):
    monkeypatch.setattr(host_choice, "MAX_HOSTS_A_REQUEST", 2)

    assert "more than 2 hosts" in problem(post(api, DB | {"selector": "site=ams"}), 400)["detail"]
    assert len(names_in(post(api, DB))) == 2


def test_a_selector_finds_only_visible_hosts_and_needs_the_role_for_each():
    fleet.make_host("db-9", "fra", labels={"role": "db"})
    grants = [{"role": "operator", "site": "ams"}, {"role": "viewer", "site": "fra"}]

    assert names_in(post(client_for("olga", "operator", "ams"), DB)) == ["db-1", "db-2"]
    sees_more = client_for("vera", "viewer")
    assert client_for("boss", "admin").patch("/api/v1/users/vera/", {"grants": grants}, "json").status_code == 200
    for dry_run in (False, True):
        problem(post(sees_more, DB | {"dry_run": dry_run}), 403, "forbidden")


def test_rule_3_a_replay_returns_the_first_batch_whatever_matches_by_then(api, hosts):
    key = {"Idempotency-Key": "once"}
    assert post(api, DB | {"dry_run": True}, **key).status_code == 200
    first = post(api, DB, **key).json()["id"]
    for host in hosts:
        fleet.observe_host(host, labels={})

    assert post(api, DB | {"dry_run": False}, **key).json()["id"] == first
    problem(post(api, DB | {"selector": "site=ams"}, **key), 409, "key_reused")
    assert Batch.objects.count() == 1


def test_a_dry_run_shows_the_hosts_and_the_refusals_and_stores_nothing(api):
    events = Event.objects.count()

    answer = post(api, DB | {"dry_run": True})

    assert answer.status_code == 200
    hosts, refusals = answer.json()["hosts"], answer.json()["refusals"]
    assert [(each["site"], each["name"], each["error"]) for each in hosts[:1]] == [("ams", "db-1", None)]
    assert refusals == hosts[1:]
    assert [(each["name"], each["error"]["code"]) for each in refusals] == [("db-2", "protected")]
    assert (Batch.objects.count(), Operation.objects.count(), Event.objects.count()) == (0, 0, events)


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("migrate", {"target": "ams-1"}),
        ("provision", {"image": "debian-13", "root_device": {"name": "/dev/sdz"}}),
    ],
)
def test_rule_9_a_dry_run_shows_what_the_batch_refuses_only_on_reaching_a_host(api, hosts, kind, params):
    fleet.make_image()
    inspect(hosts[2])
    request = {"kind": kind, "selector": "name=web-1", "params": params}

    [foreseen] = post(api, request | {"dry_run": True}).json()["refusals"]
    batch = post(api, request).json()["id"]
    feed_batches()

    [item] = api.get(f"/api/v1/batches/{batch}/hosts/").json()["results"]
    assert item["error"]["code"] == foreseen["error"]["code"]
    assert foreseen["error"]["detail"] in item["error"]["detail"]


def test_a_dry_run_has_the_plan_of_a_kind_that_makes_one(api):
    request = {"kind": "burn_in", "selector": "name=web-1", "params": {"burn_in": {"cpu_seconds": 60}}}

    [row], [plan] = post(api, request | {"dry_run": True}).json()["hosts"], post(api, request, "batches/plan/").json()

    assert row["plan"]["changes"]
    assert row["plan"] | {"error": None} == plan


def test_rule_1_a_dry_run_that_is_asked_for_wrongly_starts_nothing(api):
    for body, route in [
        (DB, "batches/?dry_run=true"),
        (DB, "batches/?dry-run"),
        (DB | {"dryrun": True}, "batches/"),
        *((DB | {"dry_run": value}, "batches/") for value in ("perhaps", None, "", [True])),
    ]:
        problem(post(api, body, route), 400, "invalid")
    assert post(api, DB | {"dry_run": "true"}).status_code == 200
    assert not Batch.objects.exists()


def test_rule_1_no_route_takes_a_dry_run_in_the_address_for_a_real_request(api, hosts):
    request = {"kind": "clean", "host": "db-1"}

    problem(post(api, request, "operations/?dry_run=true"), 400, "invalid")
    problem(api.patch(f"/api/v1/hosts/{hosts[0].pk}/?dryRun=All", {"protected": False}, format="json"), 400, "invalid")

    assert not Operation.objects.exists()
    assert api.get(f"/api/v1/hosts/{hosts[0].pk}/").json()["protected"]
    assert post(api, request, "operations/?dry_run=false").status_code == 202


def test_an_export_holds_only_the_hosts_that_match(api):
    def exported(selector):
        text = api.get("/api/v1/exports/", {"selector": selector}).text
        return [name for name in ("db-1", "db-2", "web-1") if name in text]

    assert exported("labels.role=db") == ["db-1", "db-2"]
    assert exported("labels.role=none") == []
    for empty in ("", " "):
        assert list(problem(api.get("/api/v1/exports/", {"selector": empty}), 400)["errors"]) == ["selector"]


def test_an_export_holds_a_retired_host_only_if_its_selector_asks_for_that_state(api):
    fleet.make_host("old-1", state="retired")

    for selector, exported in [
        ("state=retired", True),
        ('state in (new,"retired")', True),
        (["state in (new", "retired)"], True),
        ("state!=new", False),
        ("name=old-1", False),
    ]:
        assert ("old-1" in api.get("/api/v1/exports/", {"selector": selector}).text) == exported, selector
    problem(api.get("/api/v1/exports/", {"selector": " "}), 400)
