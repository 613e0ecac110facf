import pytest

from inventory.models import DiscoveryRule
from inventory.serializers.discovery import ERASURE_WARNING
from tests.support.builders import fleet
from tests.support.builders.discovered import make_rule
from tests.support.web.clients import make_user
from tests.support.web.pages import send

NEW, EDIT = "/inbox/rules/new/", "/inbox/rules/racks/edit/"
PLAIN = {"name": "racks", "site": "ams", "priority": "10", "action": "none"}
ERASING = PLAIN | {"action": "provision", "image": "debian-13"}


@pytest.fixture(autouse=True)
def site(db):
    fleet.make_image()
    return fleet.make_site()


def test_a_rule_is_added_listed_edited_and_deleted(admin_client):
    typed = {"match_switch": "tor-{rack}", "failure_domain": "{rack}", "labels": "a=b\r\nsn = {serial}"}
    admin_client.post(NEW, PLAIN | typed | {"bmc_username": "root", "bmc_password": "marker-password"})
    rule = DiscoveryRule.objects.get()
    assert (rule.match, rule.labels) == ({"switch": "tor-{rack}"}, {"a": "b", "sn": "{serial}"})
    for address in ("/inbox/rules/", "/sites/ams/", EDIT):
        page = admin_client.get(address).text
        assert "tor-{rack}" in page and "sn={serial}" in page and "marker-password" not in page

    admin_client.post(EDIT, PLAIN | {"bmc_username": "root"})
    assert (DiscoveryRule.objects.get().match, DiscoveryRule.objects.get().bmc_password) == ({}, "marker-password")
    admin_client.post(EDIT, PLAIN)
    assert not DiscoveryRule.objects.get().bmc_password

    send(admin_client, "/inbox/rules/racks/delete/")
    assert not DiscoveryRule.objects.exists()
    assert "discovery_rule.deleted" in admin_client.get("/audit/?object=discovery_rule").text


def test_a_mistake_appears_beside_its_field(admin_client):
    page = admin_client.post(NEW, PLAIN | {"match_ip": "nonsense", "bmc_address": "redfish://fixed"})

    assert set(page.context["form"].errors) == {"match_ip", "bmc_address"}


@pytest.mark.parametrize("typed", ["", "on", "true", "Racks"])
def test_a_rule_that_erases_is_not_saved_without_its_name(admin_client, typed):
    page = admin_client.post(NEW, ERASING | {"erase_disks": typed})

    assert ERASURE_WARNING in page.text and set(page.context["form"].errors) == {"erase_disks"}
    assert not DiscoveryRule.objects.exists()


def test_a_rule_that_erases_is_marked_and_each_edit_needs_its_name_again(admin_client):
    admin_client.post(NEW, ERASING | {"erase_disks": "racks", "match_serial": "SN1", "user_data": "marker-data"})
    for address in ("/inbox/rules/", "/sites/ams/"):
        assert "Erases and provisions" in admin_client.get(address).text
    assert "1 rule erases disks" in admin_client.get("/inbox/").text
    form = admin_client.get(EDIT).context["form"]
    assert not form["erase_disks"].value() and not form["user_data"].value()

    assert admin_client.post(EDIT, ERASING).status_code == 400
    assert DiscoveryRule.objects.get().match == {"serial": "SN1"}

    admin_client.post(EDIT, ERASING | {"erase_disks": "racks"})
    assert DiscoveryRule.objects.get().user_data == "marker-data"
    admin_client.post(EDIT, ERASING | {"erase_disks": "racks", "drop_user_data": "on"})
    assert not DiscoveryRule.objects.get().user_data

    admin_client.post(EDIT, ERASING | {"action": "none"})
    assert DiscoveryRule.objects.filter(action="none", armed_at=None, image=None).exists()


def test_only_an_admin_of_its_site_changes_a_rule(client):
    make_rule()
    client.force_login(make_user("olga", "operator"))
    for address in (NEW, EDIT, "/inbox/rules/racks/delete/"):
        assert "needs the admin role" in client.get(address).text
        assert send(client, address, **PLAIN | {"name": "other"}).status_code == 403

    client.force_login(make_user("fran", "admin", fleet.make_site("fra").name))
    assert "racks" not in client.get("/inbox/rules/").text and client.get(EDIT).status_code == 404
    assert client.post(NEW, PLAIN | {"name": "other"}).status_code == 403
    assert DiscoveryRule.objects.get().name == "racks"
