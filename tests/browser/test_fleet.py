import re
import time

from django.utils import timezone
from playwright.sync_api import expect

from inventory.models import Ironic
from inventory.services.ironics import ironic_status
from tests.support.builders import fleet
from tests.support.builders.troubled_fleet import DRIVERS, answering_ironic, host_in

expect.set_options(timeout=20_000)


def test_adding_an_ironic_keeps_the_input_through_an_error_and_shows_the_test_live(visit, page):
    fleet.make_site()
    visit("/")
    page.get_by_role("button", name="Add Ironic").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name", exact=True).fill("ams-1")
    dialog.get_by_label("Authentication").select_option("http_basic")
    dialog.get_by_label("User name").fill("ironyard")
    dialog.get_by_label("Password").fill("secret")
    dialog.get_by_role("button", name="Add and test").click()
    expect(dialog.get_by_label("API URL")).to_have_attribute("aria-invalid", "true")
    dialog.get_by_label("API URL").fill("http://127.0.0.1:1")
    dialog.get_by_role("button", name="Add and test").click()

    expect(page.locator("#test")).to_contain_text("Testing the connection")
    assert Ironic.objects.get().password == "secret"
    ironic_status.record_answer(Ironic.objects.get(), "1.96", DRIVERS, [])
    expect(page.locator("#test")).to_contain_text("Found API 1.96, 1 driver (redfish)")


def test_a_pasted_clouds_yaml_stays_in_the_form_until_its_cloud_is_named(visit, page):
    fleet.make_site()
    visit("/")
    page.get_by_role("button", name="Add Ironic").click()
    dialog, entry = page.get_by_role("dialog"), "{auth_type: none, endpoint: 'http://127.0.0.1:%d'}"
    expect(dialog.get_by_label("clouds.yaml")).to_be_hidden()
    dialog.get_by_label("Name", exact=True).fill("ams-1")
    dialog.get_by_label("Authentication").select_option("clouds_yaml")
    dialog.get_by_label("clouds.yaml").fill(f"clouds:\n  ams: {entry % 1}\n  fra: {entry % 2}")
    dialog.get_by_role("button", name="Add and test").click()
    expect(dialog).to_contain_text("Name one of these: ams, fra.")
    expect(dialog.get_by_label("Keystone URL")).to_be_hidden()
    dialog.get_by_label("Cloud", exact=True).fill("fra")
    dialog.get_by_role("button", name="Add and test").click()

    expect(page.locator("#test")).to_contain_text("Testing the connection")
    assert Ironic.objects.get().url == "http://127.0.0.1:2"


def test_the_plan_of_a_failover_follows_its_target(visit, page):
    host_in(answering_ironic("ams-1", "ams"), "web-1")
    answering_ironic("ams-2", "ams")
    visit("/ironics/ams-1/")
    page.get_by_role("button", name="Fail over").click()
    page.get_by_label("to confirm").fill("ams-1")
    page.get_by_label("Target").select_option("ams-2")

    expect(page.get_by_role("list", name="Expected to move")).to_have_text("web-1")
    page.get_by_role("button", name="Fail over 1 host").click()
    expect(page).to_have_url(re.compile("/operations/"))


def test_hosts_become_stale_by_age_with_no_event(visit, page):
    host_in(answering_ironic("ams-1", "ams"), "web-1")
    fleet.observe_ironic("ams-1", last_seen=timezone.now(), down_after_seconds=3, poll_seconds=1)
    visit("/sites/ams/")

    expect(page.get_by_role("link", name="web-1: provisioned, power on, last known")).to_be_visible()


def test_a_storm_of_events_is_one_refresh_a_second_and_moves_no_focus(visit, page):
    ironic = answering_ironic("ams-1", "ams")
    host, _ = host_in(ironic, "web-10"), host_in(ironic, "web-2")
    visit("/sites/ams/")
    page.get_by_role("link", name="web-2:").press("ArrowRight")
    fetches, began = [], time.monotonic()
    page.on("request", lambda request: fetches.append(request))

    while time.monotonic() - began < 2:
        fleet.observe_host(host, fault=str(time.monotonic()))
    fleet.observe_host(host, state="failed")

    expect(page.get_by_role("link", name="web-10: failed")).to_be_focused()
    # The page also asks, at its own pace, whether a worker runs.
    refreshes = [request for request in fetches if request.url == page.url]
    assert 0 < len(refreshes) <= time.monotonic() - began + 1


def test_the_slash_key_finds_an_ironic_from_any_page(visit, page):
    answering_ironic("ams-1", "ams")
    visit("/sites/")
    page.keyboard.type("/ams-1\n")

    expect(page.get_by_role("heading", level=1)).to_have_text("ams-1")
