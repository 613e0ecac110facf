"""The plan in the dialog follows the choices as they are made."""

from playwright.sync_api import expect

from inventory.models import Operation
from tests.support.builders.configured import read_host, whole_profile
from tests.support.waiting import wait_for


def test_unticking_raid_redraws_the_plan_and_drops_the_confirmation(visit, page):
    host, _ = read_host(), whole_profile()
    visit(f"/hosts/{host.pk}/")
    page.locator("#action-configure").click()
    expect(page.locator("#plan")).to_contain_text("erases its disks")

    page.get_by_label("RAID", exact=True).uncheck()

    expect(page.locator("#plan")).to_contain_text("erases nothing")
    expect(page.locator("#id_typed_name")).to_have_count(0)
    page.get_by_role("button", name="Apply the plan").click()
    assert wait_for(Operation.objects.first).params == {"parts": ["firmware", "bios"], "erase": False}
