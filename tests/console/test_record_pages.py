from html import unescape
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.pages.common.listing import PAGE_SIZE
from inventory.models import Grant, Host, Image, Token
from inventory.policy.access import SYSTEM
from inventory.services import images
from inventory.services.accounts import user_accounts
from inventory.services.batches import batch_requests
from inventory.services.hosts import host_records
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders import fleet
from tests.support.web.clients import make_user
from tests.support.web.pages import untouched


def listed(client, address):
    return [row.object for row in client.get(address).context["listing"].rows]


@pytest.mark.parametrize("sort", ["-name", "ironic", "-ironic", "power", "-state", "site"])
def test_a_sorted_host_list_pages_through_every_host_once(admin_client, sort):
    site, ironic = fleet.make_site(), fleet.make_ironic()
    Host.objects.bulk_create(
        Host(name=f"n-{n:03}", site=site, ironic=None if n % 2 else ironic) for n in range(PAGE_SIZE + 5)
    )
    first = admin_client.get("/hosts/", {"sort": sort}).context["listing"]
    found = [row.object for row in first.rows] + listed(admin_client, f"/hosts/?sort={sort}&cursor={first.next}")

    assert len(found) == len(set(found)) == PAGE_SIZE + 5
    keys = [str(getattr(host, sort.lstrip("-")) or "") for host in found]
    assert keys == sorted(keys, reverse=sort.startswith("-"))


def test_hosts_are_filtered_by_health_and_maintenance_and_a_bad_sort_is_explained(admin_client):
    sick, resting = fleet.make_host("a", health="Critical"), fleet.make_host("b", maintenance=True)

    assert listed(admin_client, "/hosts/?health=warning&health=critical") == [sick]
    assert listed(admin_client, "/hosts/?health=unknown&maintenance=true") == [resting]
    assert "Maintenance: yes" in admin_client.get("/hosts/?maintenance=true").text
    assert "Use one of name" in admin_client.get("/hosts/?sort=colour").text


def test_a_host_is_added_to_the_site_in_the_address(admin_client):
    assert "A site comes first" in admin_client.get("/hosts/new/").text
    fleet.make_site("ams"), fleet.make_site("fra")
    form = untouched(admin_client, "/hosts/new/?site=fra") | {"name": "db-1", "labels": "role=db\r\nspare"}
    page = admin_client.post("/hosts/new/", form | {"bmc_password": "marker-x", "boot_mac": "nope"})

    assert list(page.context["form"].errors) == ["boot_mac"] and "db-1" in page.text and "marker-" not in page.text
    admin_client.post("/hosts/new/", form)
    host = Host.objects.get()
    assert (host.site.name, host.labels, host.bmc_verify_tls) == ("fra", {"role": "db", "spare": ""}, True)


def test_an_edit_keeps_the_password_and_what_someone_else_changed_meanwhile(admin_client):
    host = fleet.make_host(given={"labels": {"a": "b"}, "root_device": {"deviceName": "/dev/sda"}})
    address = f"/hosts/{host.pk}/edit/"
    form = untouched(admin_client, address)
    host_records.edit_host(SYSTEM, host.pk, {"protected": True, "labels": {"c": "d"}})
    admin_client.post(address, form | {"name": "web-2", "root_device": "", "bmc_verify_tls": ""})

    host = Host.objects.get()
    assert (host.name, host.root_device, host.bmc_verify_tls) == ("web-2", {}, False)
    assert (host.protected, host.labels, host.bmc_password) == (True, {"c": "d"}, fleet.BMC_PASSWORD)
    assert "marker-" not in admin_client.get(address).text


def test_protecting_twice_leaves_the_host_protected(admin_client):
    address = f"/hosts/{fleet.make_host().pk}/protection/"
    form = untouched(admin_client, address)
    for _ in range(2):
        admin_client.post(address, form)
    assert Host.objects.get().protected

    admin_client.post(address, untouched(admin_client, address))
    assert not Host.objects.get().protected


def test_an_image_is_added_mirrored_and_deleted(admin_client):
    fleet.make_host(image_name="debian")
    form = {"name": "debian", "url": "http://127.0.0.1:1/d", "format": "raw", "checksum": "a" * 64}
    assert list(admin_client.post("/images/new/", form | {"mirror_ams": "x"}).context["form"].errors) == ["mirror_ams"]
    assert "1 host<" in admin_client.post("/images/new/", form, follow=True).text

    edit = "/images/debian/edit/"
    admin_client.post(edit, untouched(admin_client, edit) | {"mirror_ams": "http://127.0.0.1:1/m"})
    assert Image.objects.get().url_in(fleet.make_site()) == "http://127.0.0.1:1/m"
    admin_client.post("/images/debian/delete/", {"key": "k"})
    assert not Image.objects.exists()


def test_the_forms_give_a_viewer_no_power(client, db):
    host, image = fleet.make_host(), fleet.make_image()
    client.force_login(make_user("vera", "viewer"))
    form = {"key": "k", "name": "x", "site": "ams", "protected": "true", "url": "file:///x", "format": "raw"}

    for address in (
        *("/hosts/new/", f"/hosts/{host.pk}/edit/", f"/hosts/{host.pk}/protection/", "/access/users/new/"),
        *("/images/new/", f"/images/{image}/edit/", f"/images/{image}/delete/", "/access/users/vera/edit/"),
    ):
        assert client.post(address, form).status_code == 403, address


def test_the_audit_log_shows_before_and_after_as_text_and_hides_routine_updates(admin_client):
    host = fleet.make_host(power="on")
    host_records.edit_host(SYSTEM, host.pk, {"bmc_username": "<img src=x>", "bmc_password": "marker-new"})
    address = f"/audit/?object=host&id={host.pk}"
    page = admin_client.get(address).text

    assert [event.type for event in listed(admin_client, address)] == ["host.edited", "host.created"]
    assert len(listed(admin_client, f"{address}&routine=true")) == 3
    assert ">root</del>" in page and "&lt;img src=x&gt;</ins>" in page and "marker-" not in page
    assert address in unescape(admin_client.get(f"/hosts/{host.pk}/").text)


def test_the_audit_log_shows_nothing_of_a_site_that_the_user_may_not_see(client, admin_client):
    fleet.make_host()
    rows = " ".join(str(event.pk) for event in listed(admin_client, "/audit/"))
    client.force_login(make_user("vera", "viewer", fleet.make_site("fra").name))

    assert "web-1" not in client.get("/audit/", headers={"Ironyard-Rows": rows}).text


def test_a_token_is_shown_once_and_can_be_revoked(admin_client):
    secret = admin_client.post("/access/tokens/new/", {"key": "k", "name": "ci"}).context["secret"]
    assert user_accounts.user_with_token(secret) and secret not in admin_client.get("/access/").text

    admin_client.post(f"/access/tokens/{Token.objects.get().pk}/revoke/", {"key": "k"})
    assert not user_accounts.user_with_token(secret)


def test_an_admin_adds_a_user_changes_a_role_and_deletes_the_user(admin_client):
    fleet.make_site()
    admin_client.post("/access/users/new/", {"username": "olga", "role_": "viewer"})
    edit = "/access/users/olga/edit/"
    admin_client.post(edit, untouched(admin_client, edit) | {"role_ams": "operator"})
    assert [str(grant) for grant in Grant.objects.all()] == ["viewer for all sites", "operator for ams"]

    admin_client.post("/access/users/olga/delete/", {"key": "k", "typed_name": "olga"})
    assert not Grant.objects.exists()


def test_the_queries_of_a_list_do_not_grow_with_its_rows(admin_client):
    def grow(name, count):
        ironic = fleet.make_ironic(name, name)
        seen = {"state": "available", "ironic": ironic, "given": {"failure_domain": "r"}}
        ids = [str(fleet.make_host(f"{name}-{n}", name, node_uuid=uuid4(), **seen).pk) for n in range(count)]
        for number in range(count):
            images.edit_image(SYSTEM, fleet.make_image(f"{name}-{number}").name, {"mirrors": {name: "file:///m"}})
            user_accounts.create_token(
                SYSTEM, {"user": make_user(f"{name}-{number}", "viewer", name).username, "name": "t"}
            )
        batch = batch_requests.request_batch(SYSTEM, {"kind": "inspect", "hosts": ids})
        feed_batches()
        lists = ["hosts/", "hosts/?sort=site", "operations/", "batches/", "images/", "audit/", "access/"]
        return [queries(f"/{path}") for path in [*lists, f"batches/{batch.pk}/"]]

    def queries(address):
        admin_client.get(address)
        with CaptureQueriesContext(connection) as captured:
            assert admin_client.get(address).status_code == 200
        return len(captured)

    assert grow("ams", 1) == grow("fra", 4)
