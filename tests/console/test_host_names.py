"""Where a request takes a host's id, it also takes SITE/NAME, or a name that only one host has."""

import pytest

from inventory import events
from inventory.models import Batch, Host
from tests.support.builders import fleet
from tests.support.web.clients import client_for, problem


@pytest.fixture(autouse=True)
def ids(db):
    named = [("db-1", "ams"), ("web-1", "ams"), ("web-1", "fra"), ("logs", "fra")]
    return {f"{site}/{name}": str(fleet.make_host(name, site).pk) for name, site in named}


def post(client, route, body, **headers):
    return client.post(f"/api/v1/{route}/", body, format="json", headers=headers)


def test_a_path_takes_a_name(api, admin_client, ids):
    for given, meant in {"db-1": "ams/db-1", "fra/web-1": "fra/web-1", "ams%2Fweb-1": "ams/web-1"}.items():
        assert api.get(f"/api/v1/hosts/{given}/").json()["id"] == ids[meant]
        assert api.get(f"/api/v1/hosts/{given}/actions/").json()["results"]
        assert admin_client.get(f"/hosts/{given}/")["Location"] == f"/hosts/{ids[meant]}/"
    assert api.patch("/api/v1/hosts/fra/web-1/", {"protected": True}, "json").status_code == 200
    assert str(Host.objects.get(protected=True).pk) == ids["fra/web-1"]
    assert api.get("/api/v1/hosts/logs/").json()["id"] == ids["fra/logs"]
    assert api.get("/api/v1/hosts/fra/logs/logs/").status_code == 200


def test_a_path_that_names_no_single_host_is_refused(api, admin_client, ids):
    for unknown in ("nobody", "fra/db-1", "a/b/c", f"{ids['ams/db-1']}/typo"):
        problem(api.get(f"/api/v1/hosts/{unknown}/"), 404, "not_found")
        assert admin_client.get(f"/hosts/{unknown}/").status_code == 404
    problem(post(api, f"hosts/{ids['ams/db-1']}/typo", {}), 404, "not_found")
    assert "ams/web-1, fra/web-1" in problem(api.get("/api/v1/hosts/web-1/"), 400)["detail"]
    assert admin_client.get("/hosts/web-1/").status_code == 400


def test_an_operation_takes_a_name_and_its_list_is_filtered_by_one(api, admin_client, ids):
    fleet.ask("enroll", Host.objects.get(name="db-1"))

    operation = post(api, "operations", {"kind": "enroll", "host": "fra/web-1"}).json()

    assert operation["host"] == ids["fra/web-1"]
    assert [each["id"] for each in api.get("/api/v1/operations/?host=fra/web-1").json()["results"]] == [operation["id"]]
    assert admin_client.get("/operations/?host=fra/web-1").context["listing"].total == 1
    assert list(problem(post(api, "operations", {"kind": "enroll", "host": "web-1"}), 400)["errors"]) == ["host"]
    problem(post(api, "operations/plan", {"kind": "burn_in", "host": "db-1"}), 409)


def test_each_filter_by_host_takes_a_name_and_refuses_one_that_is_unknown_or_shared(api):
    for query in ("operations/?host", "drift/?host", "erasures/?host", "events/?object=host&id"):
        assert api.get(f"/api/v1/{query}=db-1").status_code == 200
        for name in ("web-1", "nobody", "%00", "+"):
            problem(api.get(f"/api/v1/{query}={name}"), 400, "invalid")


def test_events_are_filtered_by_a_hosts_name(api, ids):
    events.number_events()

    found = api.get("/api/v1/events/?object=host&id=fra/web-1").json()["results"]

    assert {each["id"] for each in found} == {ids["fra/web-1"]}


def test_a_list_of_hosts_mixes_ids_and_names_and_takes_each_host_once(api, admin_client, ids):
    hosts, meant = ["fra/web-1", "db-1", ids["ams/db-1"], "ams/db-1"], [ids["fra/web-1"], ids["ams/db-1"]]

    assert post(api, "hosts/credentials", {"hosts": hosts, "bmc_password": "new"}).json()["hosts"] == meant
    assert admin_client.get("/hosts/bulk/enroll/", {"host": hosts}).context["count"] == 2
    assert post(api, "batches", {"kind": "enroll", "hosts": hosts}).status_code == 202
    assert [item.subject_id for item in Batch.objects.get().items.order_by("id")] == meant


def test_one_bad_name_refuses_the_whole_batch(api):
    for bad in ("web-1", "nobody", "", "/", "ams/", "/db-1", "x" * 400, ["db-1"]):
        problem(post(api, "batches", {"kind": "enroll", "hosts": ["db-1", bad]}), 400, "invalid")
    assert not Batch.objects.exists()


def test_only_the_hosts_in_sight_count(ids):
    client = client_for("olga", "operator", "ams")

    assert client.get("/api/v1/hosts/web-1/").json()["id"] == ids["ams/web-1"]
    hidden, missing = (problem(client.get(f"/api/v1/hosts/{name}/"), 404)["detail"] for name in ("logs", "nobody"))
    assert hidden.replace("logs", "nobody") == missing
    assert (
        "no host named" in problem(post(client, "operations", {"kind": "enroll", "host": "fra/web-1"}), 400)["detail"]
    )


def test_rule_3_a_replay_returns_the_first_operation_after_the_host_was_renamed(api):
    request, key = {"kind": "enroll", "host": "db-1"}, {"Idempotency-Key": "once"}
    first = post(api, "operations", request, **key).json()["id"]
    Host.objects.filter(name="db-1").update(name="db-2")

    assert post(api, "operations", request, **key).json()["id"] == first


def test_a_cluster_and_its_operations_take_names_and_store_ids(api, ids):
    def cluster_of(*hosts):
        return post(api, "clusters", {"name": "k", "machines": [{"host": each, "role": "worker"} for each in hosts]})

    def scale(*release):
        params = {"workers": 1, "release": release, "deprovision": False}
        return post(api, "operations", {"kind": "scale_cluster", "cluster": "k", "params": params})

    assert "same host" in problem(cluster_of("db-1", "ams/db-1"), 400)["detail"]
    assert {each["host"] for each in cluster_of("db-1", "ams/web-1").json()["machines"]} == {
        ids["ams/db-1"],
        ids["ams/web-1"],
    }
    replace = {"kind": "replace_machine", "cluster": "k", "params": {"host": "logs"}}
    assert ids["fra/logs"] in problem(post(api, "operations", replace), 400)["detail"]
    assert list(problem(scale("nobody"), 400)["errors"]) == ["params.release"]
    assert scale("db-1").json()["params"]["release"] == [ids["ams/db-1"]]
