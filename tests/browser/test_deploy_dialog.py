from uuid import uuid4

from playwright.sync_api import expect

from inventory.models import Operation
from tests.support.builders import fleet
from tests.support.builders.inspected import inspect

expect.set_options(timeout=20_000)


def test_rule_10_the_disk_follows_the_hints_as_they_are_typed(visit, page):
    fleet.make_image()
    host = inspect(fleet.make_host(state="provisioned", ironic=fleet.make_ironic(), node_uuid=uuid4()))
    visit(f"/hosts/{host.pk}/")
    page.get_by_role("button", name="Rebuild").click()
    chosen, hints = page.locator("#written-disk .written"), page.get_by_label("Root device hints")
    expect(chosen).to_contain_text("/dev/sdb")
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    page.get_by_role("textbox", name="User data").fill("#cloud-config\npassword: marker\n")
    page.get_by_label("Image", exact=True).select_option("debian-13")
    page.get_by_text("Disk, boot and network options").click()
    hints.fill('{"rotational": true}')
    expect(chosen).to_contain_text("/dev/sda")
    hints.fill('{"deviceName": "/dev/vda"}')
    expect(page.locator("#written-disk")).to_contain_text("This will be refused")
    expect(hints).to_be_focused()
    assert asked and "marker" not in "".join(asked)

    page.get_by_label("Type web-1 to confirm").fill("web-1")
    page.get_by_role("button", name="Rebuild this host").click()
    expect(page.locator("#id_root_device_error")).to_contain_text("No disk matches")
    page.get_by_label("Skip the checks").check()
    page.get_by_role("button", name="Rebuild this host").click()
    page.wait_for_url("**/operations/*/")
    assert Operation.objects.get().params["skip_checks"] is True
