"""A dialog follows what is chosen in it."""

from uuid import uuid4

from playwright.sync_api import expect

from inventory.models import Host
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from tests.support.builders import fleet
from tests.support.builders.discovered import found

expect.set_options(timeout=20_000)


def test_the_button_names_the_power_action_that_is_chosen(visit, page):
    ironic = fleet.make_ironic()
    for number in range(3):
        fleet.make_host(f"web-{number}", state="provisioned", ironic=ironic, node_uuid=uuid4(), labels={"role": "db"})
    visit("/hosts/?label=role%3Ddb")
    page.get_by_label("Select this page").check()
    page.get_by_role("button", name="Power", exact=True).click()

    for choice in ("Shut down", "Reboot"):
        page.get_by_label(choice).check()
        expect(page.locator("#dialog footer button")).to_have_accessible_name(f"{choice} 3 hosts")


def test_replacing_addresses_is_previewed_as_soon_as_it_is_ticked(visit, page):
    ids = [str(found(fleet.make_ironic(), 1).pk)]
    mistyped = {"bmc_username": "root", "bmc_password": "secret", "bmc_address": "redfish://{bmc_ip}:8433"}
    host_records.set_credentials(SYSTEM, mistyped | {"hosts": ids})
    visit("/inbox/")
    page.get_by_label("Select ams-sn1").check()
    page.get_by_role("button", name="Add credentials").click()
    page.get_by_label("BMC password").fill("secret")
    with page.expect_response("**/?preview"):
        page.get_by_label("Address template").fill("redfish://{bmc_ip}:8443")
    page.get_by_label("Replace the addresses").check()

    expect(page.locator("#addresses")).to_contain_text("redfish://192.0.2.1:8443")
    page.get_by_role("button", name="Set it on 1 host").click()
    expect(page.get_by_role("button", name="Enroll 1 host")).to_be_visible()
    assert Host.objects.get().bmc_address == "redfish://192.0.2.1:8443"
