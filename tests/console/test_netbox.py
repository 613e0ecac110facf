"""The API and the pages of NetBox sources and syncs."""

import pytest

from inventory.models import Host, NetBoxSource
from inventory.services.netbox.syncs import MAX_OPEN_SYNCS
from tests.support.builders.fleet import make_site
from tests.support.netbox import FakeNetBox, run_queued
from tests.support.web.clients import problem
from tests.support.web.pages import send

SOURCES, SYNCS = "/api/v1/netbox-sources/", "/api/v1/netbox-syncs/"
PLAIN = {"name": "racks", "site": "ams", "url": "http://127.0.0.1:1", "token": FakeNetBox.token, "filter": "site=ams"}
CREDENTIALS = {"bmc_username": "root", "bmc_password": "marker-password"}


@pytest.fixture(autouse=True)
def site(db):
    return make_site()


@pytest.fixture
def netbox():
    with FakeNetBox() as server:
        server.add_server("db-1", address="198.51.100.1/24", oob_ip="192.0.2.1/24", tenant="<b>")
        yield server


def test_the_api_queues_a_sync_and_calls_no_netbox(api, netbox):
    added = api.post(SOURCES, PLAIN | CREDENTIALS | {"url": f"{netbox.url}/api/"}, format="json").json()
    asked = api.post(SYNCS, {"source": "racks"}, format="json")
    assert (added["url"], added.keys() & {"token", "bmc_password"}) == (netbox.url, set())
    assert (asked.status_code, asked.json()["state"], netbox.calls) == (202, "queued", [])

    run_queued()

    assert api.get(asked["Location"]).json()["report"]["ready"]["enroll"] == [str(Host.objects.get().pk)]
    assert [each["state"] for each in api.get(f"{SYNCS}?source=racks").json()["results"]] == ["succeeded"]
    assert (api.delete(f"{SOURCES}racks/").status_code, Host.objects.count()) == (204, 1)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("filter", query) for query in ("", "?", "site", "site=", "site=a&limit=5", "http://127.0.0.1/?site=a")),
        *(("bmc_address", template) for template in ("redfish://fixed", "{ip}", "{cf_a.b}", "{name", "ftp://{name}")),
        ("bmc_address", "redfish://root:secret@{cf_bmc}"),
        ("bmc_address", "ipmi://{cf_bmc}?password=secret"),
        ("url", "http://127.0.0.1:1/dcim/devices/"),
        ("token", "Bearer a"),
        ("bmc_password", "with no user"),
        ("sync_minutes", 0),
    ],
)
def test_a_mistake_is_refused_by_its_field(api, field, value):
    assert list(problem(api.post(SOURCES, PLAIN | {field: value}, format="json"), 400)["errors"]) == [field]


def test_rule_6_stored_secrets_do_not_follow_an_edit_to_another_server(api):
    api.post(SOURCES, PLAIN | CREDENTIALS, format="json")

    refused = problem(api.patch(f"{SOURCES}racks/", {"url": "http://127.0.0.1:2"}, format="json"), 400)

    assert refused["errors"].keys() == {"token", "bmc_password"}


def test_syncs_do_not_pile_up_while_no_worker_runs(api):
    api.post(SOURCES, PLAIN, format="json")
    for _ in range(MAX_OPEN_SYNCS):
        api.post(SYNCS, {"source": "racks"}, format="json")

    problem(api.post(SYNCS, {"source": "racks"}, format="json"), 409, "busy")


def test_a_source_is_added_previewed_and_applied_in_the_console(admin_client, netbox):
    typed = PLAIN | CREDENTIALS | {"url": netbox.url, "bmc_address": "ipmi://{bmc_ip}", "write_serial": "on"}
    admin_client.post("/netbox/new/", typed)
    assert NetBoxSource.objects.get().write_back == ["serial"]
    send(admin_client, "/netbox/sources/racks/preview/")
    (preview,) = run_queued()
    assert "198.51.100.1/24 on eno1" in admin_client.get(f"/netbox/syncs/{preview.pk}/").text

    send(admin_client, f"/netbox/syncs/{preview.pk}/apply/")
    run_queued()

    assert Host.objects.get().bmc_address == "ipmi://192.0.2.1"
    Host.objects.update(labels={"device-role": "Server", "tenant": "other"})
    send(admin_client, "/netbox/sources/racks/preview/")
    page = admin_client.get(f"/netbox/syncs/{run_queued()[0].pk}/").text
    assert 'id="conflicts"' in page and "&lt;b&gt;" in page
    assert "1 conflict<" in admin_client.get("/netbox/").text
    editor = admin_client.get("/netbox/sources/racks/edit/").text
    assert netbox.token not in editor and "marker-password" not in editor


def test_an_edit_in_the_console_keeps_the_secrets_that_are_left_empty(api, admin_client):
    api.post(SOURCES, PLAIN | CREDENTIALS | {"write_back": ["macs"]}, format="json")
    shown = {name: PLAIN[name] for name in ("name", "site", "url", "filter")}
    shown |= {"bmc_address": "redfish://{bmc_ip}", "bmc_username": "root", "write_macs": "True"}
    initial = {f"initial-{name}": value for name, value in shown.items()}

    admin_client.post("/netbox/sources/racks/edit/", initial | shown | {"filter": "site=fra", "write_state": "on"})

    source = NetBoxSource.objects.get()
    assert (source.filter, source.write_back) == ("site=fra", ["macs", "state"])
    assert (source.token, source.bmc_password) == (FakeNetBox.token, "marker-password")
