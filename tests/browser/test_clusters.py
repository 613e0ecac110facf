import re

from playwright.sync_api import expect

from inventory.models import Cluster, Operation
from tests.support.builders import fleet
from tests.support.builders.install_configs import install_config
from tests.support.builders.shown_clusters import free_hosts, host, running

expect.set_options(timeout=20_000)


def test_a_loss_is_drawn_live_and_scaling_down_erases_the_host_that_was_shown(visit, page):
    free_hosts()
    running(workers=3)
    visit("/clusters/edge/")
    choice = page.get_by_label("What if we lose")
    choice.focus()
    choice.select_option(label="Domain ams/rack-1")
    expect(page.locator(".lost .machine-name")).to_have_text(["ams-r1-1", "ams-r1-2"])
    expect(page.locator("#verdict")).to_contain_text("the quorum would be kept")
    fleet.observe_host(host("ams-r2-1"), power="off")
    expect(page.locator("#verdict")).to_contain_text("the quorum would be lost")
    expect(choice).to_be_focused()

    page.get_by_role("button", name="Scale").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Workers", exact=True).fill("2")
    going = dialog.get_by_role("list", name="Erase the workers that go").get_by_role("listitem")
    expect(going).to_have_text([re.compile("ams-r3-2")])
    dialog.get_by_role("button", name="Scale, erasing 1 host").click()
    expect(dialog.get_by_label("to confirm")).to_have_attribute("aria-invalid", "true")
    assert not Operation.objects.exists()
    dialog.get_by_label("to confirm").fill("edge")
    dialog.get_by_role("button", name="Scale, erasing 1 host").click()

    expect(page).to_have_url(re.compile("/operations/"))
    assert Operation.objects.get().plan["release"] == [str(host("ams-r3-2").pk)]


def test_a_cluster_is_made_over_its_live_dry_run_or_over_the_preview_of_a_file(visit, page):
    free_hosts()
    fleet.make_image("os")
    visit("/add/cluster/")
    page.get_by_label("Name").fill("edge")
    page.get_by_role("spinbutton", name="Workers").fill("2")
    expect(page.locator("#placement")).to_contain_text("5 hosts would be reserved")
    page.get_by_role("button", name="Reserve these hosts").click()
    expect(page.locator(".machine")).to_have_count(5)

    visit("/add/cluster/install-config/")
    page.get_by_label("install-config.yaml").set_input_files({"name": "a", "mimeType": "", "buffer": install_config()})
    page.get_by_label("Image").select_option("os")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Create ocp").click()
    expect(page).to_have_url(re.compile("/clusters/ocp/"))
    assert Cluster.objects.count() == 2
