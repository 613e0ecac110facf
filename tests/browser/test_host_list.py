from playwright.sync_api import expect

from console.pages.common.listing import PAGE_SIZE
from inventory.models import Batch, Host
from tests.support.builders import fleet

expect.set_options(timeout=20_000)

PROBLEM = "ams-1 says that the BMC refused the password. Check it."


def test_a_selection_spans_pages_and_ends_with_its_batch(visit, page):
    site = fleet.make_site()
    Host.objects.bulk_create(Host(name=f"n-{n:03}", site=site) for n in range(2 * PAGE_SIZE + 2))
    visit("/hosts/")
    count = page.locator("#selection [data-count]")
    page.get_by_label("Select this page").check()
    page.get_by_role("link", name="Next").click()
    expect(count).to_have_text("50 selected, 50 not on this page")
    page.get_by_label("Select this page").check()
    page.get_by_role("button", name="Roll out").click()
    page.get_by_role("heading", name="New rollout: 100 hosts").wait_for()
    page.keyboard.press("Escape")

    page.get_by_role("link", name="Next").click()
    expect(count).to_have_text("100 selected, 100 not on this page")
    page.get_by_label("Select n-101").check()
    page.get_by_role("button", name="Forget").click()
    page.locator("#dialog [name=typed_name]").fill("101")
    page.get_by_role("button", name="Forget 101 hosts").click()
    page.wait_for_url("**/batches/*/")
    names = set(Batch.objects.get().items.values_list("subject_name", flat=True))
    assert names == {f"n-{n:03}" for n in (*range(100), 101)}

    visit("/hosts/")
    expect(count).to_have_text("0 selected")


def test_a_view_is_made_by_keyboard_and_a_problem_has_room_at_1280_pixels(visit, page):
    ironic = fleet.make_ironic()
    fleet.make_host("web-1", state="failed", ironic=ironic, error_code="a", error_detail=PROBLEM, labels={"a": "b"})
    fleet.make_host("web-2")
    page.set_viewport_size({"width": 1280, "height": 800})
    visit("/hosts/")
    page.evaluate("document.fonts.ready.then(() => null)")
    problem = page.locator("td.of-activity .status > span")
    assert problem.evaluate(
        "text => text.scrollHeight <= text.clientHeight + 1 && text.closest('td').offsetWidth > 300"
    )

    box = page.get_by_role("combobox", name="Selector")
    box.fill("sta")
    page.get_by_role("option", name="state=").wait_for()
    box.press("Tab")
    page.get_by_role("option", name="retired").wait_for()
    for key in ("ArrowUp", "ArrowUp", "Enter"):
        box.press(key)
    expect(box).to_have_value("state=failed")
    page.get_by_text("1 shown, 1 in all").wait_for()

    page.get_by_role("button", name="Columns").click()
    page.get_by_label("Labels").check()
    page.get_by_role("cell", name="a=b").wait_for()
    page.get_by_role("button", name="Views").click()
    page.get_by_role("button", name="Save this view").click()
    page.get_by_label("Name", exact=True).fill("Broken")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Broken").wait_for()
    assert page.url.endswith("?selector=state%3Dfailed&columns=power,site,ironic,labels")

    visit("/hosts/")
    expect(page.get_by_role("columnheader", name="Labels")).to_be_visible()
