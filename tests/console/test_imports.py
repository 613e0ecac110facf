"""Import and export by the API and the pages."""

import html
import re
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

from console.pages.imports import import_pages
from inventory.formats import read_file
from inventory.models import Batch, Host
from tests.support.builders import fleet
from tests.support.builders.files import PASSWORD, row, table
from tests.support.web.clients import client_for, make_user, problem

BAD = row(9, boot_mac="nonsense")


@pytest.fixture(autouse=True)
def ams(db):
    return fleet.make_site("ams")


def form(*rows, name="hosts.csv", **fields):
    return {"file": SimpleUploadedFile(name, table(*rows)), "site": "ams"} | fields


def send(api, *rows, route="/api/v1/imports/", **fields):
    return api.post(route, form(*rows, **fields), format="multipart")


def preview(client, *rows, **fields):
    return client.post("/hosts/import/", form(*rows, **fields), follow=True)


def confirm(client, page, **fields):
    return client.post(page.request["PATH_INFO"], {"plan": page.context["plan"]} | fields, follow=True)


def test_the_reply_is_what_validate_says_and_what_becomes_of_each_row(api):
    planned = send(api, row(1), BAD, dry_run="true").json()

    assert planned.items() >= read_file(table(row(1), BAD)).as_json().items()
    assert planned["counts"] == {"created": 1, "changed": 0, "unchanged": 0, "refused": 1}
    assert not planned["imported"] and not Host.objects.exists()

    refused = problem(send(api, row(1), BAD), 400, "import_refused")
    assert refused.items() >= planned.items()

    done = send(api, row(1), BAD, skip_errors="true").json()
    assert done["ready"] == {"enroll": [str(Host.objects.get().pk)], "adopt": []}


def test_a_dry_run_that_is_asked_for_wrongly_is_never_a_real_one(api):
    for wrong in ({"dryrun": "true"}, {"dry_run": "maybe"}, {"dry_run": ""}, {"route": "/api/v1/imports/?dry_run=1"}):
        problem(send(api, row(1), **wrong), 400, "invalid")
    assert not Host.objects.exists()


def test_a_request_that_is_no_upload_is_told_how_to_send_one(api):
    route = "/api/v1/imports/"
    assert "curl" in problem(api.post(route, {"site": "ams"}), 415)["detail"]
    assert "curl" in problem(api.post(route, {"file": "hosts.csv"}, format="multipart"), 400)["detail"]
    assert "curl" in problem(api.generic("POST", route, "x", content_type="multipart/form-data"), 400)["detail"]
    assert "site" in problem(send(api, row(1), site="nowhere"), 400)["errors"]
    problem(send(client_for("vera", "viewer"), row(1)), 403)


def test_an_export_obeys_the_filters_and_the_grants(api):
    for name, site in (("web-1", "ams"), ("db-1", "ams"), ("web-2", "fra")):
        fleet.make_host(name, site)

    def names(client, query=""):
        return [host["name"] for host in client.get(f"/api/v1/exports/?format=json&{query}").json()["hosts"]]

    assert names(api, "q=web") == ["web-1", "web-2"]
    assert names(client_for("vera", "viewer", "fra")) == ["web-2"]
    assert "hosts.csv" in api.get("/api/v1/exports/", headers={"Accept": "text/csv"})["Content-Disposition"]
    for query in ("format=xml", "state=lost"):
        problem(api.get(f"/api/v1/exports/?{query}"), 400, "invalid")


def test_the_host_list_exports_what_it_shows(admin_client):
    assert "/api/v1/exports/?q=web&amp;format=bmh" in admin_client.get("/hosts/?q=web&sort=site").text


def test_an_upload_is_previewed_then_imported_once_then_offered_as_batches(admin_client):
    page = preview(admin_client, row(1), row(2, running="true"))
    assert "Import 2 hosts" in page.text and not Host.objects.exists()
    assert PASSWORD not in page.text + str(list(Session.objects.values()))

    result = confirm(admin_client, page)
    assert confirm(admin_client, page).context["counts"] == result.context["counts"]
    assert not Batch.objects.exists()

    dialogs = [admin_client.get(html.unescape(link)) for link in re.findall('href="(/hosts/bulk/.*?)"', result.text)]
    offered = {each.context["action"].kind: [host.name for host in each.context["hosts"]] for each in dialogs}
    assert offered == {"enroll": ["web-1"], "adopt": ["web-2"]}


def test_bad_rows_are_skipped_only_when_that_is_ticked(admin_client):
    page = preview(admin_client, row(1), BAD)

    assert confirm(admin_client, page).status_code == 400 and not Host.objects.exists()
    assert confirm(admin_client, page, skip_errors="on").context["counts"]["created"] == 1


def test_only_the_plan_that_was_shown_is_carried_out(admin_client):
    page = preview(admin_client, row(1))
    fleet.make_host("web-1")

    again = confirm(admin_client, page)
    assert "changed since the preview" in again.text and Host.objects.get().bmc_password != PASSWORD
    confirm(admin_client, again)
    assert Host.objects.get().bmc_password == PASSWORD


def test_an_upload_is_its_makers_alone_and_expires(admin_client):
    page, other = preview(admin_client, row(1)), Client()
    other.force_login(make_user("olga", "operator"))
    assert confirm(other, page).status_code == 404

    uploads = Session.objects.filter(session_key__startswith="upload-")
    uploads.update(expire_date=timezone.now() - timedelta(seconds=1))
    assert "Upload the file again" in confirm(admin_client, page).text
    preview(admin_client, row(2))
    assert uploads.count() == 1 and not Host.objects.exists()


def test_a_large_file_has_a_small_page_and_several_batches(admin_client, monkeypatch):
    monkeypatch.setattr(import_pages, "MAX_HOSTS_A_REQUEST", 100)
    page = preview(admin_client, *map(row, range(1, 151)))

    assert len(page.context["rows"]) == import_pages.MOST_ROWS_AN_OUTCOME
    assert "Enroll 101 to 150" in confirm(admin_client, page).text


def test_text_from_a_file_stays_text(admin_client):
    fleet.make_host("web-1")
    page = preview(admin_client, row(1, bmc_username="<u>"), row(2, name="<u>"), row(3, site="<u>"), name="<u>.csv")

    assert "&lt;u&gt;" in page.text and "<u>" not in page.text
