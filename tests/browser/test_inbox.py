from playwright.sync_api import expect

from inventory.models import Batch, DiscoveryRule, Host
from tests.support.builders import fleet
from tests.support.builders.discovered import found

expect.set_options(timeout=20_000)


def test_machines_arrive_live_and_are_renamed_given_credentials_and_enrolled(visit, page):
    ironic = fleet.make_ironic()
    fleet.make_host("not-discovered")
    visit("/images/")
    found(ironic, 1)
    expect(page.locator("#inbox-count")).to_have_text("1")

    visit("/inbox/")
    found(ironic, 2)
    page.get_by_label("Select ams-sn2").check()
    expect(page.locator("#inbox-count")).to_have_text("2")
    page.get_by_label("Rename ams-sn1").click()
    page.get_by_label("Name", exact=True).fill("web-1")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Rename web-1")).to_be_focused()

    page.get_by_role("button", name="Select all 2 that match").click()
    page.get_by_role("button", name="Add credentials").click()
    expect(page.locator("#addresses")).to_contain_text("redfish://192.0.2.2")
    page.get_by_label("BMC user name").fill("root")
    page.get_by_label("BMC password").fill("secret")
    page.get_by_label("Address template").fill("redfish-virtualmedia://{bmc_ip}:8443")
    expect(page.locator("#addresses")).to_contain_text("redfish-virtualmedia://192.0.2.2:8443")
    expect(page.get_by_label("Address template")).to_be_focused()
    page.get_by_role("button", name="Set it on 2 hosts").click()
    page.get_by_role("button", name="Enroll 2 hosts").click()

    expect(page.locator("#summary")).to_contain_text("0 of 2 hosts ended")
    assert sorted(item.subject_name for item in Batch.objects.get().items.all()) == ["ams-sn2", "web-1"]
    host = Host.objects.get(name="web-1")
    assert (host.bmc_address, host.bmc_password) == ("redfish-virtualmedia://192.0.2.1:8443", "secret")


def test_choosing_to_provision_shows_the_warning_and_asks_for_the_name(visit, page):
    fleet.make_site()
    fleet.make_image()
    visit("/inbox/rules/new/")
    page.get_by_label("Name", exact=True).fill("burn-in")
    expect(page.locator("#erasure")).to_be_hidden()

    page.get_by_label("Erase it and provision it").check()
    expect(page.get_by_text("erases every disk of each unknown machine")).to_be_visible()
    page.get_by_label("Image", exact=True).select_option("debian-13")
    page.get_by_role("button", name="Add the rule").click()
    expect(page.get_by_label("Type the rule's name")).to_be_focused()
    assert not DiscoveryRule.objects.exists()

    page.keyboard.type("burn-in")
    page.keyboard.press("Enter")
    expect(page.locator("#results")).to_contain_text("Erases and provisions")
