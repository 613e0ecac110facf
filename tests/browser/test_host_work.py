import re
from uuid import uuid4

from playwright.sync_api import expect

from console.pages.common.listing import PAGE_SIZE
from inventory.models import Batch, Host
from tests.support.builders import fleet

expect.set_options(timeout=20_000)


def test_a_selection_survives_a_live_update_and_becomes_a_batch(visit, page):
    ironic = fleet.make_ironic()
    fleet.make_ironic("ams-2")
    hosts = [fleet.make_host(f"web-{n}", state="available", ironic=ironic, node_uuid=uuid4()) for n in range(4)]
    visit("/hosts/")
    page.get_by_label("Select web-1").check()
    page.get_by_label("Select web-3").click(modifiers=["Shift"])

    fleet.make_host("app-1")
    fleet.observe_host(hosts[3], state="provisioned")
    expect(page.locator(f"#row-{hosts[3].pk}")).to_contain_text("Provisioned")
    expect(page.get_by_label("Select web-3")).to_be_focused()
    expect(page.locator("#selection")).to_contain_text("3 selected")

    page.get_by_role("button", name="Migrate").click()
    page.get_by_label("Target", exact=True).select_option("ams-2")
    page.get_by_role("button", name="Migrate 3 hosts").click()
    expect(page.locator("#summary")).to_contain_text("0 of 3 hosts ended")
    assert sorted(item.subject_name for item in Batch.objects.get().items.all()) == ["web-1", "web-2", "web-3"]


def test_all_that_match_can_be_selected_and_a_filter_is_a_removable_chip(visit, page):
    site = fleet.make_site()
    Host.objects.bulk_create(Host(name=f"n-{n:02}", site=site, maintenance=n > 0) for n in range(PAGE_SIZE + 3))
    visit("/hosts/?sort=-name")
    page.get_by_label("Add a filter").select_option(label="In maintenance")
    expect(page.locator(".pager")).to_contain_text("52 in all")
    assert page.url.endswith("?sort=-name&maintenance=true")

    page.get_by_label("Select this page").check()
    page.get_by_role("button", name="Select all 52 that match").click()
    page.get_by_role("button", name="Forget").click()
    expect(page.get_by_role("button", name="Forget 52 hosts")).to_be_visible()

    page.keyboard.press("Escape")
    page.get_by_text("Maintenance: yes").click()
    expect(page.locator(".pager")).to_contain_text("53 in all")
    expect(page.locator("#selection")).to_be_hidden()


def test_a_form_error_appears_beside_its_field_and_keeps_the_input(visit, page):
    fleet.make_site()
    visit("/hosts/new/")
    page.get_by_label("Name", exact=True).fill("web-1")
    page.get_by_label("Boot MAC").fill("52:54")
    page.get_by_role("button", name="Add the host").click()

    mac = page.get_by_label("Boot MAC")
    expect(page.locator("#id_boot_mac_error")).to_be_visible()
    expect(mac).to_have_attribute("aria-describedby", re.compile("id_boot_mac_error"))
    expect(mac).to_be_focused()
    expect(mac).to_have_value("52:54")

    mac.fill("52:54:00:12:34:56")
    page.keyboard.press("Enter")
    expect(page.locator("#heading")).to_contain_text("web-1")
