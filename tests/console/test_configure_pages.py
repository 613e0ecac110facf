"""The dialogs and the API show a plan first, and the dialogs submit only the plan that they showed."""

import pytest

from inventory.models import Batch, Operation
from tests.support.builders.configured import read_as, read_host, whole_profile
from tests.support.web.pages import untouched

pytestmark = pytest.mark.usefixtures("db")
BUILT = [{"raid_level": "1", "size_gb": 446}]


def test_the_dialog_shows_the_plan_and_asks_for_the_name_only_if_it_erases(admin_client):
    host, _ = read_host(), whole_profile()
    address = f"/hosts/{host.pk}/configure/"
    page, form = admin_client.get(address).text, untouched(admin_client, address)

    assert all(words in page for words in ("Turbo is On, and should be Off", "erases its disks", "cannot be cancelled"))
    assert list(admin_client.post(address, form).context["form"].errors) == ["typed_name"]
    preview = admin_client.post(address, form | {"parts": ["bios"], "preview": "1", "typed_name": "web-1"})
    assert "erases nothing" in preview.text and "typed_name" not in preview.text
    assert "The plan has changed" in admin_client.post(address, form | {"parts": ["bios"]}).text
    assert not Operation.objects.exists()

    admin_client.post(address, form | {"parts": ["bios"], "shown_plan": preview.context["form"].digest})
    assert Operation.objects.get().params == {"parts": ["bios"], "erase": False}


def test_the_bulk_dialog_counts_the_hosts_that_are_erased_and_leaves_out_those_that_are_refused(admin_client):
    erased, kept, _ = read_host("a"), read_as(read_host("b"), raid=BUILT), whole_profile()
    read_host("c", bmc_address="ipmi://127.0.0.1")
    address = "/hosts/bulk/configure/?matching="
    page, form = admin_client.get(address), untouched(admin_client, address)

    assert page.context["form"].name_to_type == "1" and "over IPMI" in page.text
    admin_client.post(address, form | {"typed_name": "1"})

    assert {item.host: item.plan["erases"] for item in Batch.objects.get().items.all()} == {erased: True, kept: False}


def test_the_burn_in_dialog_says_that_the_disk_test_erases(admin_client):
    host, _ = read_host(), whole_profile()
    address = f"/hosts/{host.pk}/burn_in/"
    form = untouched(admin_client, address)

    assert "overwrites every disk" in admin_client.post(address, form | {"disk_seconds": "60", "preview": "1"}).text
    assert "cpu_seconds" in admin_client.post(address, form | {"cpu_seconds": "0"}).context["form"].errors
    admin_client.post(address, form)

    assert Operation.objects.get().plan["wanted"] == {"burn_in": {"cpu_seconds": 60}}


def test_the_api_gives_the_plans_and_stores_nothing(admin_client):
    host, new, _ = read_host(), read_host("new", "new"), whole_profile()

    def post(collection, **body):
        return admin_client.post(f"/api/v1/{collection}/plan/", {"kind": "configure"} | body, "application/json")

    one, both = post("operations", host=host.pk).json(), post("batches", hosts=[host.pk, new.pk]).json()

    assert (one["profile"], one["erases"], one["cancellable"], len(one["changes"])) == ("db", True, False, 3)
    assert (both[0], both[1]["error"]["code"]) == (one | {"error": None}, "wrong_state")
    assert [
        post("operations", host=new.pk).status_code,
        post("operations", host=host.pk, kind="clean").status_code,
    ] == [409, 400]
    assert not (Operation.objects.exists() or Batch.objects.exists())
