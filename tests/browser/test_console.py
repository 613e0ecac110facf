import re
from uuid import uuid4

import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone
from playwright.sync_api import expect

from inventory.models import Operation, Site
from tests.support.builders import fleet

expect.set_options(timeout=20_000)


@pytest.fixture
def host(visit):
    fleet.make_image()
    return fleet.make_host(state="available", ironic=fleet.make_ironic(), node_uuid=uuid4(), power="off")


def test_the_host_list_changes_live_without_moving_rows_or_focus(visit, page, host):
    leaving = fleet.make_host("web-0")
    visit("/hosts/")
    row, link = page.locator(f"#row-{host.pk}"), page.get_by_role("link", name="web-1")
    link.focus()
    place = row.bounding_box()

    fleet.make_host("app-1", "fra")
    fleet.ask("forget", leaving)
    fleet.observe_host(host, power="on", state="provisioned")
    fleet.observe_ironic("ams-1", status="down", failing_since=timezone.now())

    expect(row).to_contain_text("last known")
    expect(row).to_contain_text("Provisioned")
    expect(page.locator("tbody th")).to_have_text(["web-0", "web-1", "app-1"])
    expect(link).to_be_focused()
    assert row.bounding_box() == place

    page.locator("#rearrange").click()
    expect(page.locator("tbody th")).to_have_text(["app-1", "web-1"])
    page.get_by_role("combobox", name="Site").select_option("fra")
    expect(page.locator("tbody th")).to_have_text(["app-1"])


def test_a_search_lives_in_the_address(visit, page, host):
    fleet.make_host("db-1")
    visit("/hosts/?state=new&state=available")
    page.keyboard.type("/web")

    expect(page.locator("tbody th")).to_have_text(["web-1"])
    expect(page).to_have_url(re.compile(r"\?q=web&state=new&state=available$"))
    page.reload()
    expect(page.get_by_label("Search hosts")).to_have_value("web")


def test_a_host_is_provisioned_from_its_page_and_followed_to_the_end(visit, page, host):
    visit(f"/hosts/{host.pk}/")
    rebuild = page.get_by_role("button", name="Rebuild")
    expect(rebuild).to_be_hidden()
    page.get_by_text("actions do not apply now").click()
    expect(rebuild).to_have_accessible_description(re.compile("needs a host that is provisioned"))
    rebuild.click(force=True)
    page.get_by_role("button", name="Provision", exact=True).click()
    dialog = page.get_by_role("dialog", name="Provision: web-1")
    dialog.get_by_label("Image").select_option("debian-13")
    dialog.get_by_role("textbox", name="User data").fill("#cloud-config\n[oops")

    fleet.observe_host(host, health="Warning")
    expect(page.locator("#properties")).to_contain_text("Warning")
    expect(dialog.get_by_role("textbox", name="User data")).to_be_focused()
    expect(page.locator("#action-rebuild")).to_be_visible()

    dialog.get_by_label("to confirm").fill("web-1")
    dialog.get_by_role("button", name="Provision this host").click()
    expect(dialog.get_by_role("textbox", name="User data")).to_have_accessible_description(re.compile("not valid YAML"))
    expect(dialog.get_by_role("textbox", name="User data")).to_have_value("#cloud-config\n[oops")

    dialog.get_by_role("textbox", name="User data").fill("#cloud-config\n")
    dialog.get_by_role("button", name="Provision this host").dblclick()
    expect(page.locator("#heading")).to_contain_text("Queued")

    fleet.run_steps(Operation.objects.get(), until="deploy")
    expect(page.locator("#step-deploy")).to_contain_text("Running")
    fleet.fail_at(Operation.objects.get(), "deploy", "The image was not found.")
    expect(page.locator("#error")).to_contain_text("The image was not found.")

    page.get_by_role("button", name="Retry").click()
    page.get_by_label("to confirm").fill("web-1")
    page.keyboard.press("Enter")
    expect(page.locator("#heading")).to_contain_text("Queued")
    fleet.run_steps(Operation.objects.get(state="queued"))
    expect(page.locator("#heading")).to_contain_text("Succeeded")


def test_the_whole_navigation_fits_a_window_that_is_800_px_high(visit, page):
    page.set_viewport_size({"width": 1280, "height": 800})
    visit("/sites/")

    expect(page.get_by_role("group", name="Integrations").get_by_role("link", name="Metal3")).to_be_visible()
    assert page.locator(".sidebar").evaluate("bar => bar.scrollHeight - bar.clientHeight") == 0


def test_new_operations_wait_to_be_shown(visit, page, host):
    fleet.run_steps(fleet.ask("inspect", host))
    visit("/operations/")
    fleet.ask("power", host, action="on")

    page.get_by_role("link", name="1 new, show").click()
    expect(page.locator("tbody th")).to_have_text(["Power: on", "Inspect"])


def test_a_page_says_when_it_is_disconnected_and_catches_up_on_return(visit, page, server, host):
    visit(f"/hosts/{host.pk}/")
    page.get_by_role("button", name="Maintenance").click()
    page.get_by_label("Reason").fill("DIMM swap")
    server.stop()
    try:
        expect(page.locator("#connection")).to_contain_text("Disconnected")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("did not answer")
        fleet.observe_host(host, state="provisioned")
    finally:
        server.start()

    expect(page.locator("#heading")).to_contain_text("Provisioned")
    expect(page.locator("#connection")).to_have_text("Live")
    expect(page.get_by_label("Reason")).to_have_value("DIMM swap")


def test_a_page_says_when_its_host_is_gone_or_its_session_has_ended(visit, page, host):
    visit(f"/hosts/{host.pk}/")
    fleet.ask("forget", host)
    expect(page.locator("#connection")).to_contain_text("no longer exists")

    visit("/hosts/")
    Session.objects.all().delete()
    fleet.make_host("web-2")
    expect(page.locator("#connection")).to_contain_text("Signed out")


def test_the_chosen_theme_outlasts_the_page(visit, page):
    visit("/hosts/")
    page.get_by_role("button", name="Theme: system").click()
    page.get_by_role("button", name="Theme: light").click()
    visit("/operations/")

    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_the_api_docs_send_requests_with_nothing_from_outside(visit, page, server):
    page.goto(f"{server.url}/api/v1/docs/")
    page.get_by_placeholder("Filter by tag").fill("sites")
    page.locator("#operations-sites-sites_create").click()
    page.get_by_role("button", name="Try it out").click()
    page.locator("textarea").fill('{"name": "ams"}')
    page.get_by_role("button", name="Execute").click()

    expect(page.locator(".live-responses-table")).to_contain_text("201")
    assert Site.objects.get().name == "ams"
