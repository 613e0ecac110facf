"""An operator's main jobs, by the browser alone, on real Ironics. The truth comes from the lab."""

import json

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=60_000)


@pytest.fixture(autouse=True)
def still_icons(page):
    """With no GPU, a turning icon takes CPU from the work that it stands for."""
    page.emulate_media(reduced_motion="reduce")


def fill(page, fields):
    for label, value in fields.items():
        page.get_by_label(label, exact=True).fill(value)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def wait_for_state(page, state):
    expect(page.locator("#heading")).to_contain_text(state, ignore_case=True)


def test_the_guide_leads_from_an_empty_installation_to_a_provisioned_host(fleet, visit, page):
    ironic, image, machine = fleet.lab.ironics["ams-1"], fleet.lab.images["debian-12"], fleet.machines.take()
    guide = page.locator("#first-run")

    def next_step(name):
        visit("/")
        guide.get_by_text(name, exact=True).click()

    next_step("Add site")
    fill(page, {"Name": "ams"})
    press(page, "Add this site")
    page.wait_for_url("**/sites/ams/")

    next_step("Add Ironic")
    page.get_by_text("Certificate authority and node defaults").click()
    fill(page, {"Name": "ams-1", "API URL": ironic.url, "Default driver_info": json.dumps(ironic.driver_info)})
    press(page, "Add and test")
    expect(page.locator("#test")).to_contain_text("Connected")

    next_step("Add image")
    fill(page, {"Name": "debian", "URL": image.url, "Checksum": image.checksum})
    page.get_by_label("Format").select_option("raw")
    press(page, "Add the image")
    page.wait_for_url("**/images/")

    next_step("Add host")
    fill(page, {"Name": "web-1", "BMC address": machine.bmc_address, "Boot MAC": machine.boot_mac})
    fill(page, {"BMC user name": machine.bmc_username, "BMC password": machine.bmc_password})
    press(page, "Add the host")
    wait_for_state(page, "new")

    for action in ("Enroll", "Clean", "Provision"):
        next_step(f"{action} web-1")
        if action == "Provision":
            page.get_by_label("Image", exact=True).select_option("debian")
            fill(page, {"User data": "#cloud-config\nhostname: web-1\n"})
        if action != "Enroll":
            page.get_by_label("to confirm").fill("web-1")
        press(page, f"{action} this host")
        wait_for_state(page, "succeeded")

    assert (machine.running(), machine.config_drive()["user_data"]) == ("disk", "#cloud-config\nhostname: web-1\n")


def test_a_bulk_migration_moves_the_selected_hosts_and_no_other(fleet, visit, page):
    fleet.pair()
    *chosen, left = fleet.running(3)
    visit("/hosts/")
    for host in chosen:
        page.get_by_label(f"Select {host.name}").check()

    press(page, "Migrate")
    page.get_by_label("Target", exact=True).select_option("ams-2")
    press(page, "Migrate 2 hosts")

    wait_for_state(page, "succeeded")
    assert sorted(node["name"] for node in fleet.nodes("ams-2")) == [host.name for host in chosen]
    assert ([node["name"] for node in fleet.nodes("ams-1")], fleet.log()) == ([left.name], [])


def test_a_failover_needs_the_name_typed_and_then_a_confirmation_of_the_fence(fleet, proxy, visit, page):
    fleet.pair()
    (host,) = fleet.running(1)
    visit("/ironics/ams-1/")
    proxy.meddle = lambda call: "swallow"
    expect(page.locator("#heading")).to_contain_text("degraded", ignore_case=True)

    press(page, "Fail over")
    expect(page.get_by_role("list", name="Expected to move")).to_have_text(host.name)
    press(page, "Fail over 1 host")
    expect(page.get_by_label("to confirm")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("to confirm").fill("ams-1")
    press(page, "Fail over 1 host")

    wait_for_state(page, "waiting")
    assert fleet.nodes("ams-2") == []
    press(page, "Confirm")
    expect(page.locator("#dialog[open]")).to_contain_text("is stopped")
    press(page, "Confirm and go on")
    wait_for_state(page, "succeeded")
    assert fleet.nodes("ams-2")[0]["provision_state"] == "active"
    assert fleet.log() == []
