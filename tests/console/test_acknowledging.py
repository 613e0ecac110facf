"""Acknowledging what BareMetalHosts have on hold, in the API and the console."""

from inventory.models import Resource
from tests.support.builders.managed import set_status, troubled_management
from tests.support.builders.shown_clusters import confirm
from tests.support.web.clients import client_for

PAGE = "/management-clusters/mgmt/"


def held():
    return list(Resource.objects.exclude(holds={}).values_list("name", flat=True))


def test_the_api_shows_what_waits_and_an_admin_of_its_site_acknowledges_it(db):
    troubled_management()
    admin, operator = client_for("anna", "admin", "fra"), client_for("olga", "operator")
    (shown,) = admin.get("/api/v1/bare-metal-hosts/").json()["results"]
    address = f"/api/v1/bare-metal-hosts/{shown['id']}/acknowledge/"
    assert "erased" in shown["unacknowledged"]["raid"]
    assert (operator.post(address).status_code, held()) == (403, ["free-1"])

    after = admin.post(address).json()

    assert (after["unacknowledged"], after["remarks"], held()) == ({}, [], [])


def test_the_console_says_what_would_be_erased_and_asks_for_the_name(admin_client):
    troubled_management()
    set_status("mgmt", "up", "HostUpdatePolicy is not acted on.")
    page = admin_client.get(PAGE).text
    assert "1 BareMetalHost asks for RAID" in page and "HostUpdatePolicy is not acted on." in page
    dialog = admin_client.get(f"{PAGE}acknowledge/")
    assert "metal3/free-1" in dialog.text and "erases the disks of 1 host" in dialog.text
    assert (confirm(admin_client, dialog, typed_name="other").status_code, held()) == (400, ["free-1"])

    assert confirm(admin_client, dialog, typed_name="mgmt")["Location"] == PAGE

    assert held() == [] and "holds back" not in admin_client.get(PAGE).text
    assert "disks would be erased" in admin_client.get("/audit/").text
