import pytest

from inventory.models import Event, Host, Rollout
from tests.support.builders import clustered
from tests.support.web.clients import client_for, problem
from tests.support.web.metrics import scrape

URL = "/api/v1/rollouts/"
REBOOT = {"kind": "power", "params": {"action": "reboot"}, "selector": "site=ams"}


@pytest.fixture
def hosts(records):
    made = clustered.free_hosts(records, racks=2, each=1)
    Host.objects.update(state="provisioned", power="on")
    return made


def test_a_dry_run_answers_200_with_the_waves_and_the_refused_hosts(api, hosts):
    Host.objects.filter(pk=hosts[0].pk).update(maintenance=True)

    answer = api.post(URL, REBOOT | {"dry_run": True})

    (wave,), (refused,) = answer.json()["waves"], answer.json()["refused"]
    assert (answer.status_code, Rollout.objects.count()) == (200, 0)
    assert (wave["number"], wave["canary"], wave["site"], wave["failure_domain"]) == (1, True, "ams", "rack-2")
    assert wave["hosts"] == [{"host": str(hosts[1].pk), "name": "ams-r2-0"}]
    assert (refused["name"], refused["error"]["code"]) == ("ams-r1-0", "in_maintenance")


def test_a_rollout_is_read_with_its_waves_and_hosts_and_each_request_is_audited(api, hosts):
    created = api.post(URL, REBOOT, headers={"Ironyard-Reason": "CHG-1"})
    rollout, at = created.json(), created["Location"]
    assert (created.status_code, rollout["state"], rollout["workflow_id"]) == (
        202,
        "queued",
        f"rollout-{rollout['id']}",
    )
    assert [(wave["name"], wave["counts"]["queued"]) for wave in rollout["waves"]] == [("Canary", 1), ("ams/rack-2", 1)]
    assert api.get(URL).json()["results"] == [api.get(at).json()] == [rollout]

    assert api.post(f"{at}pause/").json()["waits_for"] == "paused"
    assert scrape(api)["rollouts_waiting paused"] == 1
    assert scrape(client_for("far", "viewer", "fra"))["rollout_hosts queued"] == 0
    assert api.post(f"{at}skip/", {"host": "ams-r2-0"}).json()["waves"][1]["counts"]["skipped"] == 1
    assert api.post(f"{at}resume/").json()["state"] == "queued"
    problem(api.post(f"{at}confirm/"), 409, "wrong_state")
    problem(api.post(f"{at}retry/"), 409, "wrong_state")
    assert api.post(f"{at}cancel/").json()["cancelling"]

    (row,) = api.get(f"{at}hosts/?wave=2&state=skipped").json()["results"]
    assert (row["name"], row["wave"], row["error"]["code"]) == ("ams-r2-0", 2, "skipped")
    events = api.get("/api/v1/events/?object=rollout").json()["results"]
    verbs = ["queued", "paused", "host_skipped", "resumed", "cancelling"]
    assert [(each["type"], each["actor"]) for each in events] == [(f"rollout.{verb}", "root") for verb in verbs]
    assert events[0]["reason"] == "CHG-1" and "waves" not in events[0]["data"]


@pytest.mark.parametrize(("given", "kept"), [(True, "each_wave"), (False, "never"), ("canary", "canary")])
def test_approve_takes_a_word_or_a_boolean(api, hosts, given, kept):
    assert api.post(URL, REBOOT | {"approve": given, "window": None}).json()["approve"] == kept


def test_bad_input_names_its_field_and_starts_nothing(api, hosts):
    for field, bad in [
        ("kind", {"kind": "forget"}),
        ("kind", {"kind": "failover"}),
        ("hosts", {"cluster": "k"}),
        ("selector", {"selector": "site=nowhere"}),
        ("params.action", {"params": {"action": "spin"}}),
        ("approve", {"approve": ["canary"]}),
        ("approve", {"approve": "canary", "canary": 0}),
        ("max_unavailable", {"max_unavailable": 0}),
        ("window.time_zone", {"window": {"start": "22:00", "end": "04:00", "time_zone": "Mars"}}),
        ("dry_run", {"dry_run": "perhaps"}),
        ("concurrency", {"concurrency": 2}),
    ]:
        assert list(problem(api.post(URL, REBOOT | bad), 400)["errors"]) == [field], bad
    assert "no cluster" in problem(api.post(URL, {"kind": "inspect", "cluster": "k"}), 400)["detail"]
    problem(api.post(f"{URL}?dry_run=true", REBOOT), 400)
    assert not Rollout.objects.exists()


def test_a_window_in_another_form_is_refused_with_an_example(api, hosts):
    refused = problem(api.post(URL, REBOOT | {"window": "22:00-04:00"}), 400)

    assert '{"start": "22:00", "end": "04:00", "time_zone": "Europe/Amsterdam"}' in refused["errors"]["window"][0]


def test_rule_6_no_reply_event_or_column_shows_user_data_or_the_url_of_the_http_check(api, hosts):
    secrets = {"kind": "rebuild", "params": {"image": "os", "user_data": "marker-data"}}

    created = api.post(URL, REBOOT | secrets | {"http_check": {"url": "http://127.0.0.1:1/marker-path"}})

    assert created.json()["http_check"] == {"server": "http://127.0.0.1:1"}
    assert "marker" not in f"{created.text} {list(Event.objects.values())} {list(Rollout.objects.values())}"
    assert Rollout.objects.get().secret_params == {"user_data": "marker-data"}
