from uuid import uuid4

import pytest

from inventory.models import Conductor, Drift, Operation
from tests.support.builders import fleet
from tests.support.web.clients import client_for, problem

IMAGE = {"name": "debian-13.1", "url": "http://127.0.0.1:1/d.qcow2", "checksum": "a" * 64, "format": "qcow2"}


@pytest.mark.parametrize(
    ("collection", "record", "edit"),
    [
        ("sites", {"name": "eu.ams"}, {"description": "Amsterdam"}),
        ("ironics", {"name": "ams.json", "site": "ams", "url": "http://127.0.0.1:1"}, {"max_operations": 3}),
        ("images", IMAGE, {"mirrors": {"ams": "http://127.0.0.1:2/d.qcow2"}}),
        ("users", {"username": "a.b@example.com"}, {"grants": [{"role": "viewer", "site": "ams"}]}),
    ],
)
def test_a_record_with_dots_in_its_name_is_created_read_edited_and_deleted(api, collection, record, edit):
    fleet.make_site("ams")
    created = api.post(f"/api/v1/{collection}/", record)
    assert created.status_code == 201, created.content
    address = created["Location"]

    assert api.get(address).json() == created.json()
    assert created.json() in api.get(f"/api/v1/{collection}/").json()["results"]
    assert api.patch(address, edit).json() == created.json() | edit
    assert api.delete(address).status_code == 204
    problem(api.get(address), 404, "not_found")


def test_a_host_is_created_and_edited_and_its_password_is_never_shown(api):
    fleet.make_site()
    created = api.post("/api/v1/hosts/", {"name": "web-1", "site": "ams", "bmc_password": fleet.BMC_PASSWORD})
    edited = api.patch(created["Location"], {"failure_domain": "r1", "boot_mac": "5254.00AB.CDEF"})

    assert (created.status_code, created.json()["state"]) == (201, "new")
    assert (edited.json()["failure_domain"], edited.json()["boot_mac"]) == ("r1", "52:54:00:ab:cd:ef")
    for reply in (created, edited, api.get("/api/v1/hosts/"), api.get("/api/v1/events/")):
        assert fleet.BMC_PASSWORD not in reply.text


def test_deleting_a_host_points_to_forget(api):
    refused = api.delete(f"/api/v1/hosts/{fleet.make_host().pk}/")

    assert "forget" in problem(refused, 405)["detail"]
    assert "PATCH" in refused["Allow"]


def test_each_action_of_a_host_is_allowed_or_says_why_not(api):
    listed = api.get(f"/api/v1/hosts/{fleet.make_host().pk}/actions/").json()["results"]
    actions = {action["kind"]: action for action in listed}

    assert (actions["enroll"]["allowed"], actions["enroll"]["refusal"]) == (True, None)
    assert (actions["clean"]["allowed"], actions["clean"]["refusal"]["code"]) == (False, "wrong_state")


def test_conductors_and_drift_are_read_only(api):
    ironic = fleet.make_ironic()
    Conductor.objects.create(ironic=ironic, hostname="c1", alive=True)
    Drift.objects.create(ironic=ironic, node_uuid=uuid4(), kind="missing", host=fleet.make_host(), detail="Gone.")

    for collection in ("conductors", "drift"):
        assert [row["ironic"] for row in api.get(f"/api/v1/{collection}/?site=ams").json()["results"]] == ["ams-1"]
        assert api.get(f"/api/v1/{collection}/?ironic=other").json()["results"] == []
        problem(api.post(f"/api/v1/{collection}/", {}), 405)


def test_an_operation_is_accepted_once_for_each_idempotency_key(api):
    request = {"kind": "enroll", "host": str(fleet.make_host().pk)}
    first, again = (api.post("/api/v1/operations/", request, headers={"Idempotency-Key": "k"}) for _ in range(2))

    assert (first.status_code, again.status_code, first.json()["state"]) == (202, 202, "queued")
    assert first.json() == again.json() == api.get(first["Location"]).json()
    assert first.json()["id"] in problem(api.post("/api/v1/operations/", request), 409, "operation_open")["detail"]
    other = request | {"kind": "forget"}
    problem(api.post("/api/v1/operations/", other, headers={"Idempotency-Key": "k"}), 409, "key_reused")


def test_an_operation_is_controlled_with_empty_bodies(api):
    address = f"/api/v1/operations/{fleet.ask('enroll', fleet.make_host()).pk}/"

    problem(api.post(f"{address}confirm/"), 409, "not_waiting")
    problem(api.post(f"{address}retry/"), 409, "wrong_state")
    assert api.post(f"{address}cancel/").json()["state"] == "cancelled"
    retries = [api.post(f"{address}retry/", {}, headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert [retry.status_code for retry in retries] == [202, 202]
    assert Operation.objects.count() == 2


def test_a_token_is_shown_once_and_works_until_it_is_deleted(api, client):
    issued = api.post("/api/v1/tokens/", {"user": "root", "name": "ci"})
    headers = {"Authorization": f"Bearer {issued.json()['token']}"}

    assert "token" not in api.get(issued["Location"]).json()
    assert client.get("/api/v1/", headers=headers).status_code == 200
    assert api.delete(issued["Location"]).status_code == 204
    problem(client.get("/api/v1/", headers=headers), 401, "invalid_token")


def test_a_user_of_one_site_sees_and_changes_no_other(db):
    own, foreign = fleet.make_host("own", "ams"), fleet.make_host("foreign", "fra")
    viewer = client_for("vera", "viewer", "ams")

    assert [host["name"] for host in viewer.get("/api/v1/hosts/").json()["results"]] == ["own"]
    assert "foreign" not in viewer.get("/api/v1/events/").text
    problem(viewer.get(f"/api/v1/hosts/{foreign.pk}/"), 404)
    problem(viewer.patch(f"/api/v1/hosts/{own.pk}/", {"protected": True}), 403, "forbidden")
