from uuid import uuid4

import pytest

from inventory.models import Conductor, Operation
from inventory.services.failover import evacuation
from tests.support.builders import fleet
from tests.support.builders.by_hand import dispatch, fail
from tests.support.web.clients import client_for, problem


@pytest.fixture
def hosts(db):
    ironic = fleet.make_ironic()
    return [str(fleet.make_host(name, state="available", ironic=ironic, node_uuid=uuid4()).pk) for name in "abc"]


def results(api, address):
    return api.get(address).json()["results"]


def test_a_batch_is_asked_for_once_controlled_and_retried(api, hosts):
    request = {"kind": "clean", "hosts": hosts, "concurrency": 1}
    first, again = (api.post("/api/v1/batches/", request, headers={"Idempotency-Key": "k"}) for _ in range(2))
    address = first["Location"]
    assert (first.status_code, again["Location"], first.json()["counts"]["queued"]) == (202, address, 3)

    dispatch()
    assert api.post(f"{address}pause/").json()["state"] == "waiting"
    fail("a")
    problem(api.post(f"{address}retry/"), 409, "wrong_state")
    assert api.post(f"{address}resume/").json()["state"] == "running"
    assert api.post(f"{address}cancel/").status_code == 202
    dispatch()
    problem(api.post(f"{address}pause/"), 409, "batch_ended")

    page = api.get(f"{address}hosts/?limit=2").json()
    assert [each["name"] for each in page["results"] + results(api, page["next"])] == list("abc")
    [failed] = results(api, f"{address}hosts/?state=failed")
    [operation] = results(api, f"/api/v1/operations/?batch={first.json()['id']}")
    assert (failed["operation"], failed["error"]["code"]) == (operation["id"], "ironic_refused")
    retried = api.post(f"{address}retry/")
    assert [each["host"] for each in results(api, f"{retried['Location']}hosts/")] == hosts
    assert results(api, "/api/v1/batches/?kind=clean&state=running") == [retried.json()]


def test_a_bad_batch_names_its_field(api, hosts):
    mistakes = [
        ({"kind": "rehome"}, "kind"),
        ({"kind": "drain"}, "kind"),
        ({"hosts": []}, "hosts"),
        ({"hosts": [str(uuid4())]}, "hosts"),
        ({"concurrency": 0}, "concurrency"),
        ({"kind": "power"}, "params.action"),
    ]
    for mistake, field in mistakes:
        refused = api.post("/api/v1/batches/", {"kind": "clean", "hosts": hosts} | mistake)
        assert list(problem(refused, 400)["errors"]) == [field]


def test_a_viewer_changes_nothing_and_another_sites_operator_sees_nothing(api, hosts):
    batch = api.post("/api/v1/batches/", {"kind": "clean", "hosts": hosts})["Location"]
    viewer, outsider = client_for("vera", "viewer"), client_for("olga", "operator", fleet.make_site("fra").name)
    writes = {f"{batch}{verb}/": {} for verb in ("pause", "resume", "cancel")} | {
        "/api/v1/batches/": {"kind": "clean", "hosts": hosts},
        "/api/v1/operations/": {"kind": "recover", "ironic": "ams-1"},
        "/api/v1/hosts/credentials/": {"hosts": hosts, "bmc_password": "new"},
        "/api/v1/ironics/ams-1/regroup/": {"conductor_group": "", "to": "r2"},
    }

    for address, body in writes.items():
        problem(viewer.post(address, body), 403)
    for address in (batch, f"{batch}hosts/", "/api/v1/ironics/ams-1/readiness/"):
        assert viewer.get(address).status_code == 200
        problem(outsider.get(address), 404)


def test_an_operation_on_an_ironic_names_its_target_and_its_batch(api, hosts):
    fleet.make_ironic("ams-2")
    accepted = api.post("/api/v1/operations/", {"kind": "drain", "ironic": "ams-1", "params": {"target": "ams-2"}})
    shown = accepted.json()
    assert (accepted.status_code, shown["host"], shown["ironic"], shown["target"]) == (202, None, "ams-1", "ams-2")

    evacuation.open_batch_of(Operation.objects.get())
    batch = api.get(f"/api/v1/batches/{api.get(accepted['Location']).json()['batch']}/").json()
    assert (batch["for_operation"], batch["kind"]) == (shown["id"], "migrate")
    for request, field in (({"kind": "drain"}, "ironic"), ({"kind": "rehome"}, "kind")):
        assert list(problem(api.post("/api/v1/operations/", request | {"host": hosts[0]}), 400)["errors"]) == [field]


def test_a_confirmation_records_who_gave_it(api):
    address = f"/api/v1/operations/{fleet.waiting_failover().pk}/confirm/"
    shown = api.post(address).json()

    assert (shown["state"], shown["confirmed_by"]) == ("running", "root")
    problem(api.post(address), 409, "not_waiting")


def test_hosts_that_lack_a_password_are_listed_until_it_is_set(api):
    ironic = fleet.make_ironic()
    fleet.make_ironic("ams-2")
    masked = {"state": "available", "ironic": ironic, "bmc_password": "", "node_has_password": True}
    host = str(fleet.make_host("ours", **masked).pk)
    fleet.make_host("watched", managed=False, **masked)
    readiness = "/api/v1/ironics/ams-1/readiness/?target=ams-2"
    assert [each["id"] for each in results(api, "/api/v1/hosts/?recoverable=false")] == [host]
    assert [each["host"] for each in api.get(readiness).json()["blocked"]] == [host]

    edited = api.post("/api/v1/hosts/credentials/", {"hosts": [host], "bmc_password": "marker-new"})
    assert edited.json() == {"hosts": [host]}
    assert [each["id"] for each in results(api, "/api/v1/hosts/?recoverable=true")] == [host]
    assert api.get(readiness).json()["ready"]


def test_hosts_are_regrouped_only_to_a_live_conductor(api, hosts):
    Conductor.objects.create(ironic=fleet.observe_ironic("ams-1"), hostname="c", conductor_group="r2", alive=True)
    address = "/api/v1/ironics/ams-1/regroup/"

    assert list(problem(api.post(address, {"conductor_group": "", "to": "r9"}), 400)["errors"]) == ["to"]
    assert set(api.post(address, {"conductor_group": "", "to": "r2"}).json()["hosts"]) == set(hosts)
    assert len(results(api, "/api/v1/hosts/?conductor_group=r2")) == 3
