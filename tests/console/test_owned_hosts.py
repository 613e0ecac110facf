"""The pages of hosts do not fight a BareMetalHost, and offer what its controller brought."""

import pytest

from console.queries.resources import SPEC_FIELDS
from inventory.models import Host, Image, Operation, Resource, Tombstone
from inventory.services.hosts import host_records
from tests.support.builders import fleet
from tests.support.builders.discovered import found
from tests.support.builders.managed import make_management, make_resource, owned_host, pause, set_status
from tests.support.builders.shown_clusters import confirm


@pytest.fixture
def owned(db):
    return owned_host(make_management(), "web-1", state="provisioned", consumer="Metal3Machine/prod-1")


def refused_by_resource(page):
    return {
        each.action.kind for each in page.context["offers"] if getattr(each.refusal, "code", "") == "owned_by_resource"
    }


def send_back(client, shown, **changes):
    """As a browser does, which leaves out the disabled fields."""
    values = {field.name: field.value() for field in shown.context["form"] if not field.field.disabled}
    return confirm(client, shown, **{name: value for name, value in values.items() if value} | changes)


def test_a_host_names_its_resource_and_is_free_while_that_is_not_in_charge(admin_client, owned):
    address = f"/hosts/{owned.pk}/"
    page = admin_client.get(address)
    assert "is in charge of this host" in page.text and "Metal3Machine/prod-1" in page.text
    assert {"power", "deprovision", "forget"} <= refused_by_resource(page)
    assert "BareMetalHost metal3/web-1 in mgmt is in charge." in admin_client.get("/hosts/").text

    set_status("mgmt", "down")
    page = admin_client.get(address)
    # The resource would enroll a retired host again once its cluster is back.
    assert "mgmt is down, so you may act here" in page.text and refused_by_resource(page) == {"retire"}
    set_status("mgmt", "up")
    pause(owned)
    assert "It is paused" in admin_client.get(address).text


def test_the_edit_form_locks_the_spec_s_fields_and_is_read_as_it_was_shown(admin_client, owned):
    assert set(SPEC_FIELDS) == host_records._IN_A_SPEC
    address = f"/hosts/{owned.pk}/edit/"
    locked = admin_client.get(address)
    assert {field.name for field in locked.context["form"] if field.field.disabled} == {*SPEC_FIELDS} - {"running"}
    assert send_back(admin_client, locked, failure_domain="rack-8").status_code == 302

    pause(owned)
    assert send_back(admin_client, locked, failure_domain="rack-9").status_code == 302
    saved = Host.objects.get()
    assert (saved.failure_domain.name, saved.bmc_address, saved.bmc_verify_tls) == ("rack-9", owned.bmc_address, True)

    unlocked = admin_client.get(address)
    Resource.objects.update(governs=True)
    late = send_back(admin_client, unlocked, bmc_username="other")
    assert late.status_code == 409 and "would put it back" in late.text


def test_bulk_dialogs_leave_out_the_hosts_of_resources_in_charge(admin_client, owned):
    cluster, free = Resource.objects.get().management_cluster, fleet.make_host("web-2")
    taken, published = found(owned.ironic, 1), found(owned.ironic, 2)
    make_resource(cluster, "taken", taken)
    make_resource(cluster, "published", published, governs=False, state="unmanaged")

    for path, left_out, kept in (
        ("/hosts/bulk/credentials/", [owned, taken], free),
        ("/inbox/ignore/", [taken], published),
        ("/hosts/bulk/cluster/", [owned], free),
    ):
        dialog = admin_client.get(path, {"host": [host.pk for host in (*left_out, kept)]})
        (cause,) = dialog.context["causes"]
        assert dialog.context["hosts"] == [kept] and "belongs to a BareMetalHost in mgmt" in cause.text
    assert "Published as BareMetalHost metal3/published in mgmt" in admin_client.get("/inbox/").text


def test_forgetting_can_keep_the_node(admin_client, owned):
    pause(owned)
    assert "keep_node" not in admin_client.get(f"/hosts/{fleet.make_host('new-1').pk}/forget/").text

    confirm(admin_client, admin_client.get(f"/hosts/{owned.pk}/forget/"), keep_node="true")
    assert Operation.objects.get().params == {"keep_node": True} and not Tombstone.objects.exists()


def test_what_keeps_the_disks_does_not_claim_to_erase_them(admin_client, owned):
    pause(owned)
    operation = fleet.fail_at(fleet.ask("deprovision", owned, erase=False), "prepare")

    page, dialog = (admin_client.get(f"/operations/{operation.pk}/{rest}") for rest in ("", "retry/"))
    assert "with its disks as they are" in page.text and "Erase the disks" not in page.text
    assert ">Erases<" not in page.text
    assert "This erases nothing" in dialog.text and "every disk" not in dialog.text


def test_uncleaned_hosts_can_be_listed_and_an_image_s_format_left_to_ironic(admin_client):
    fleet.make_host("clean-1")
    fleet.make_host("used-1", uncleaned=True)
    assert [row.object.name for row in admin_client.get("/hosts/?uncleaned=true").context["listing"].rows] == ["used-1"]

    form = admin_client.get("/images/new/")
    assert '<option value="auto">' in form.text
    confirm(admin_client, form, name="os", format="auto", url="http://127.0.0.1:1/os", checksum="a" * 64)
    assert Image.objects.get().format == "auto"
