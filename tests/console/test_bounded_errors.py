"""However large a bad request is, its refusal is small, and comes before its items are validated."""

from unittest.mock import patch

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from rest_framework.fields import Field

from tests.support.builders import fleet
from tests.support.web.clients import make_user, problem

HOST = {"name": "new", "site": "ams"}
LONG = "x" * 100_000


def keys(count, value=None):
    return {f"key-{number}": value for number in range(count)}


@pytest.fixture(autouse=True)
def site(db):
    return fleet.make_site()


TOO_MANY = {
    "unknown fields": ("hosts", keys(201), "non_field_errors", "200"),
    "labels": ("hosts", HOST | {"labels": keys(101)}, "labels", "100"),
    "hints": ("hosts", HOST | {"root_device": keys(10_001)}, "root_device", "10,000"),
    "ids": ("batches", {"kind": "clean", "hosts": ["bad"] * 10_001}, "hosts", "10,000"),
    "sites": ("placements", {"sites": ["none"] * 101}, "sites", "100"),
    "machines": ("clusters", {"name": "new", "machines": [{}] * 10_001}, "machines", "10,000"),
    "fields of an item": ("users", {"username": "new", "grants": [keys(201)]}, "grants.0", "200"),
    "nested labels": ("clusters", {"worker_needs": {"labels": keys(101)}}, "worker_needs.labels", "100"),
    "values": ("clusters", {"variables": {"deep": [[0] * 1000] * 200}}, "non_field_errors", "200,000"),
}


@pytest.mark.parametrize(("route", "body", "field", "limit"), TOO_MANY.values(), ids=TOO_MANY)
def test_too_many_entries_are_refused_before_any_is_validated(api, route, body, field, limit):
    with patch.object(Field, "run_validation", autospec=True, side_effect=Field.run_validation) as validation:
        errors = problem(api.post(f"/api/v1/{route}/", body), 400, "invalid")["errors"]

    assert list(errors) == [field]
    assert f"at most {limit} " in errors[field][0]
    assert not validation.called


def test_as_many_entries_as_the_limit_are_accepted(api):
    assert api.post("/api/v1/hosts/", HOST | {"labels": keys(100, "")}).status_code == 201


def test_a_refusal_lists_the_first_causes_and_counts_the_rest(api):
    body = problem(api.post("/api/v1/batches/", {"kind": "clean", "hosts": [""] * 10_000}), 400)

    assert list(body["errors"]) == [f"hosts.{number}" for number in range(50)]
    assert body["detail"].endswith("The first 50 of 10,000 causes are listed. Nothing was changed.")


@pytest.mark.parametrize(
    "body", [HOST | {LONG: 1}, HOST | {"site": LONG}, HOST | {"labels": {LONG: None}}], ids=["field", "value", "key"]
)
def test_a_cause_does_not_repeat_all_of_a_long_input(api, body):
    response = api.post("/api/v1/hosts/", body)

    assert problem(response, 400)["detail"].endswith("Nothing was changed.")
    assert len(response.content) < 3000


def test_a_refusal_does_not_repeat_all_of_a_long_address(api):
    assert len(problem(api.get(f"/api/v1/sites/{LONG}/"), 404)["detail"]) <= 4000


def test_a_refused_file_lists_its_first_problems(api):
    rows = "".join(f"host-{number},not-a-mac\n" for number in range(1100))
    upload = {"file": SimpleUploadedFile("hosts.csv", f"name,boot_mac\n{rows}".encode()), "site": "ams"}

    body = problem(api.post("/api/v1/imports/", upload, format="multipart"), 400, "import_refused")

    assert "1,100 errors" in body["detail"]
    assert [each["severity"] for each in body["problems"]] == ["error"] * 1000


def test_a_form_shows_few_and_short_causes(client):
    client.force_login(make_user("root", "admin"))
    host = fleet.make_host(state="available", ironic=fleet.make_ironic())
    labels = "\n".join(f"key-{number}={'x' * 300}" for number in range(5000))

    many = client.post("/hosts/new/", HOST | {"labels": labels}).context["form"].errors["labels"]
    long = client.post(f"/hosts/{host.pk}/power/", {"key": "key", "action": LONG}).context["form"].errors["action"]

    assert many == ["Give at most 100 entries. This has 5,000."]
    assert len(long[0]) <= 1000
