"""The pause after a restore, as the console and the API show it."""

import pytest
from django.utils import timezone

from inventory.models import Drift, Event, Restore
from inventory.policy.restore_pause import is_paused
from inventory.services.backup.restores import begin_restore
from tests.support.builders import fleet
from tests.support.web.clients import client_for, make_user, problem

BANNER = "Ironyard is paused after a restore"


def restored_fleet():
    """ams-1 has been compared, and ams-2 has not answered."""
    compared, silent = fleet.make_ironic("ams-1"), fleet.make_ironic("ams-2")
    reused, moved = (fleet.make_host(name, state="provisioned", ironic=compared) for name in ("reused", "moved"))
    restore = begin_restore(timezone.now())
    finding = {"kind": "redeployed", "ironic": "ams-1", "host": str(reused.pk), "name": "reused"}
    restore.findings, restore.uncompared = [finding | {"detail": "It was deployed after the backup."}], [silent.pk]
    restore.save()
    for kind, ironic in (("missing", compared), ("duplicate", silent)):
        Drift.objects.create(ironic=ironic, host=moved, node_uuid=moved.pk, kind=kind, detail=f"Its node is {kind}.")
    return restore


@pytest.fixture
def restore(db):
    return restored_fleet()


def accept(client, **fields):
    return client.post("/restore/accept/", {"key": "key", "typed_name": "resume"} | fields)


def test_with_no_restore_the_page_says_so_and_nothing_can_be_accepted(admin_client):
    page = admin_client.get("/restore/").text

    assert "There has been no restore" in page and BANNER not in page
    assert accept(admin_client).status_code == 409


def test_the_report_names_what_is_not_compared_and_what_to_do_about_each_difference(admin_client, restore):
    page = admin_client.get("/restore/").text

    assert "Not compared yet" in page and 'href="/ironics/ams-2/"' in page
    assert f'href="/hosts/{restore.findings[0]["host"]}/"' in page
    assert "It was deployed after the backup" in page and "ams-2 has a node for the same machine" in page
    assert page.count(">moved</a>") == 1 and "Recover the node" not in page


def test_the_report_and_its_acceptance_warn_of_dead_passwords(admin_client, api, restore):
    replies = [admin_client.get("/restore/"), admin_client.get("/restore/accept/"), api.get("/api/v1/restores/")]

    assert all("holds dead BMC passwords" in reply.text for reply in replies)


def test_everyone_sees_the_banner_and_only_those_of_all_sites_the_report(client, restore):
    client.force_login(make_user("ada", "admin", "ams"))

    assert all(BANNER in client.get(path).text for path in ("/", "/hosts/", "/audit/", "/restore/"))
    assert "reused" not in client.get("/restore/").text
    assert "ams-2" not in client.get("/restore/accept/").text
    assert (accept(client, despite_silence="on").status_code, is_paused()) == (403, True)


def test_accepting_needs_the_word_and_a_tick_for_silent_ironics(admin_client, restore):
    assert accept(admin_client, typed_name="yes", despite_silence="on").status_code == 400
    assert (accept(admin_client).status_code, is_paused()) == (409, True)

    assert accept(admin_client, despite_silence="on", why="Checked with the site").status_code == 302

    page = admin_client.get("/restore/").text
    assert "admin accepted this report" in page and BANNER not in page
    assert Event.objects.get(type="restore.accepted").reason == "Checked with the site"


def test_the_api_lists_reports_and_accepts(api, restore):
    address = f"/api/v1/restores/{restore.pk}/"
    [shown] = api.get("/api/v1/restores/").json()["results"]
    assert (shown["paused"], shown["uncompared"]) == (True, ["ams-2"]) and shown == api.get(address).json()
    kinds = [each["kind"] for each in api.get(f"{address}differences/").json()["results"]]
    assert kinds == ["redeployed", "missing", "duplicate"]

    problem(client_for("ada", "admin", "ams").get(f"{address}differences/"), 404)
    problem(client_for("olga", "operator").post(f"{address}accept/"), 403)
    problem(api.post(f"{address}accept/"), 409, "report_incomplete")
    Restore.objects.update(uncompared=[])

    accepted = api.post(f"{address}accept/").json()
    assert (accepted["paused"], accepted["accepted_by"]) == (False, "root")
    assert client_for("other", "admin").post(f"{address}accept/").json() == accepted
