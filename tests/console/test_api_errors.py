from uuid import UUID

import pytest
from cryptography.fernet import Fernet

from console.api.fleet import Sites
from inventory.models import Host, Site
from inventory.policy.access import SYSTEM
from inventory.services.ironics import ironic_records
from tests.support.builders import fleet
from tests.support.web.clients import problem


def test_bad_input_names_each_field_and_changes_nothing(api):
    refused = api.post("/api/v1/hosts/", {"name": "Web 1", "site": "nowhere", "boot_mac": "52:54"})

    assert set(problem(refused, 400, "invalid")["errors"]) == {"name", "site", "boot_mac"}
    assert not Host.objects.exists()


def test_bad_params_are_named_by_their_path(api):
    request = {"kind": "power", "host": str(fleet.make_host().pk), "params": {"action": "explode"}}

    assert list(problem(api.post("/api/v1/operations/", request), 400)["errors"]) == ["params.action"]


BAD_BODIES = {
    "cut short": (b'{"name": "hunter2', "malformed_json"),
    "not UTF-8": (b'{"name": "\xff"}', "malformed_json"),
    "endlessly nested": (b"[" * 200_000, "malformed_json"),
    "an endless number": (b'{"name": ' + b"9" * 5000 + b"}", "malformed_json"),
    "deeply nested": (b'{"name": ' + b"[" * 500 + b"]" * 500 + b"}", "invalid"),
    "a NUL": (b'{"name": "a\\u0000"}', "invalid"),
    "half a character": (b'{"\\ud800": "\\ud800"}', "invalid"),
    "not a number": (b'{"name": NaN}', "invalid"),
    "a list": (b"[]", "invalid"),
    "null": (b"null", "invalid"),
    "empty": (b"", "invalid"),
}


@pytest.mark.parametrize("case", BAD_BODIES)
def test_an_unusable_body_is_refused_without_being_quoted(api, case):
    body, code = BAD_BODIES[case]
    for collection in ("sites", "ironics", "images", "hosts", "operations", "users", "tokens"):
        refused = api.post(f"/api/v1/{collection}/", body, content_type="application/json")
        assert "hunter2" not in problem(refused, 400, code)["detail"]


@pytest.mark.parametrize("value", [None, True, -1, 10**30, 1.5, "", "x" * 600, [], ["x"], [{}], {}, {"a": {"b": 1}}])
@pytest.mark.slow
def test_no_value_of_the_wrong_type_in_any_field_is_a_server_error(api, value):
    fleet.make_ironic()
    host = fleet.make_host()
    for record in ("sites/ams", "ironics/ams-1", f"images/{fleet.make_image()}", f"hosts/{host.pk}", "users/root"):
        for field in api.get(f"/api/v1/{record}/").json():
            assert api.patch(f"/api/v1/{record}/", {field: value}).status_code < 500
    for field in ("kind", "host", "params"):
        request = {"kind": "enroll", "host": str(host.pk), field: value}
        assert api.post("/api/v1/operations/", request).status_code < 500


def test_an_empty_edit_changes_nothing(api):
    address = f"/api/v1/hosts/{fleet.make_host(given={'protected': True}).pk}/"
    before = api.get(address).json()

    assert api.generic("PATCH", address, CONTENT_TYPE="application/x-www-form-urlencoded").json() == before


def test_a_body_that_is_not_json_is_told_which_type_to_use(api):
    refused = api.post("/api/v1/sites/", "name=ams", content_type="application/x-www-form-urlencoded")

    assert "application/json" in problem(refused, 415, "unsupported_media_type")["detail"]


def test_a_missing_slash_redirects_a_read_and_refuses_a_write(api):
    assert api.get("/api/v1/hosts?limit=1")["Location"] == "/api/v1/hosts/?limit=1"
    assert "/api/v1/sites/" in problem(api.post("/api/v1/sites", {"name": "ams"}), 404, "missing_slash")["detail"]
    assert not Site.objects.exists()


@pytest.mark.parametrize("route", ["v1/nothing/", "v2/hosts/", "v1/hosts/web-1/", f"v1/operations/{UUID(int=1)}/", ""])
def test_an_unknown_address_is_a_problem(api, route):
    problem(api.get(f"/api/{route}"), 404, "not_found")


def test_other_faults_of_a_request_are_problems_too(api):
    problem(api.get("/api/v1/sites/a%00b/"), 400)
    problem(api.put("/api/v1/sites/ams/", {}), 405, "method_not_allowed")
    problem(api.get("/api/v1/sites/", headers={"Accept": "text/csv"}), 406)
    problem(api.get("/api/v1/sites/", headers={"Host": "elsewhere.example"}), 400, "unknown_host")
    problem(api.get("/api/v1/sites/?" + "a=1&" * 2000), 400)


def test_the_wrong_encryption_key_is_explained(api, settings):
    ironic_records.edit_ironic(
        SYSTEM, fleet.make_ironic().name, {"driver_info": {"deploy_iso": "http://127.0.0.1:1/x"}}
    )
    settings.ENCRYPTION_KEYS = [Fernet.generate_key().decode()]

    assert "key" in problem(api.get("/api/v1/ironics/"), 500, "wrong_key")["detail"]


def test_even_a_bug_is_answered_as_a_problem(api, monkeypatch):
    monkeypatch.setattr(Sites, "visible", lambda actor: 1 / 0)
    api.raise_request_exception = False

    assert "Zero" not in problem(api.get("/api/v1/sites/"), 500, "internal_error")["detail"]
