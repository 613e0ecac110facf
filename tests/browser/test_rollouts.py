from playwright.sync_api import expect

from inventory.models import Rollout
from tests.support.builders.shown_rollouts import racked_hosts, set_hosts, wait_at


def test_a_rollout_is_started_from_a_selection_and_approved_on_its_live_page(visit, page):
    racked_hosts(racks=2, each=2)
    visit("/hosts/")
    page.get_by_label("Select this page").check()
    page.get_by_role("button", name="Roll out").click()
    page.get_by_label("What should happen").select_option("rotate_bmc_password")
    page.get_by_role("button", name="Next").click()
    page.get_by_label("New password").fill("marker-Passw0rd")
    page.get_by_role("button", name="Show the dry run").click()
    page.get_by_role("button", name="Start the rollout on 4 hosts").click()
    expect(page.locator(".wave")).to_have_count(3)

    rollout = Rollout.objects.get()
    # The server never sends it back, so the browser has kept it through the dry run.
    assert rollout.secret_params["password"] == "marker-Passw0rd"
    set_hosts(rollout, 1, "succeeded")
    wait_at(rollout, 1, "approval", "approval")
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Approve and go on").click()
    expect(page.locator("#stage-approval")).to_contain_text("Approved by")
