from playwright.sync_api import expect

from inventory.models import Ironic
from inventory.services.ironics import ironic_status
from tests.support.builders import fleet
from tests.support.builders.troubled_fleet import DRIVERS

expect.set_options(timeout=20_000)


def test_rule_2_the_fence_dialog_shows_live_that_the_old_ironic_answers_again(visit, page):
    failover = fleet.waiting_failover()
    old = Ironic.objects.get(name="ams-1")
    ironic_status.record_failure(old, "Cannot connect.")
    visit(f"/operations/{failover.pk}/")
    page.get_by_role("button", name="Confirm").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("ams-1 does not answer")

    ironic_status.record_answer(old, "1.96", DRIVERS, [])

    expect(page.locator("#progress")).to_contain_text("ams-1 still answers")
    dialog.get_by_label("all the same").check()
    polled = dialog.locator("#fence").element_handle()
    polled.wait_for_element_state("hidden")
    dialog.get_by_role("button", name="Confirm and go on").click()
    expect(page.locator("#request")).to_contain_text("Confirmed by")
