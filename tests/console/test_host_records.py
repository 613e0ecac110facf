"""A host's error, image and user data outlast the changes that have nothing to do with them."""

from uuid import uuid4

import pytest

from inventory.models import Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services import images
from inventory.services.batches import batch_requests
from inventory.services.hosts import host_records
from inventory.services.hosts.deployments import store_deployment
from inventory.services.operations import progress
from tests.support.builders import fleet
from tests.support.builders.by_hand import dispatch, fresh, open_operation, succeed
from tests.support.builders.discovered import make_rule

pytestmark = pytest.mark.django_db


@pytest.fixture
def ironic():
    fleet.make_image("debian")
    return fleet.make_ironic()


def host_in(state, ironic, name="web-1", **observed):
    return fleet.make_host(name, state=state, ironic=ironic, node_uuid=uuid4(), **observed)


@pytest.fixture
def locked_out(ironic):
    host = host_records.edit_host(SYSTEM, host_in("provisioned", ironic, health="OK").pk, {"bmc_password": "wrong"})
    host_records.record_edit_outcome(host, host_records.BMC_FAILED, "The BMC answered 401.")
    return host


@pytest.mark.parametrize("edit", [{"protected": True}, {"name": "web-2"}, {"bmc_password": "another"}])
def test_rule_9_a_bmc_error_stays_until_the_bmc_has_been_read(locked_out, edit):
    edited = host_records.edit_host(SYSTEM, locked_out.pk, edit)
    assert (edited.error_code, edited.bmc_edited) == ("bmc_failed", True)

    host_records.record_edit_outcome(edited)
    assert (fresh(edited).error_code, fresh(edited).bmc_edited) == ("", False)


def test_rule_9_only_an_operation_that_uses_the_bmc_clears_its_error(locked_out):
    assert fleet.run_steps(fleet.ask("maintenance", locked_out, on=False)).state == "succeeded"
    assert fresh(locked_out).error_code == "bmc_failed"

    fleet.run_steps(fleet.ask("power", locked_out, action="reboot"))
    assert fresh(locked_out).error_code == ""


def test_rule_9_a_host_whose_bmc_cannot_be_read_is_not_shown_as_healthy(admin_client, locked_out):
    page = admin_client.get(f"/hosts/{locked_out.pk}/").text

    assert "Not checked" in page.partition("<dt>Health</dt>")[2].partition("</dd>")[0]
    assert "No problem is known" not in page and "An operation did not succeed" not in page


def test_hosts_follow_an_image_that_is_renamed(admin_client, ironic):
    host, other = (
        host_in("provisioned", ironic, image_name="debian"),
        host_in("provisioned", ironic, "b", image_name="x"),
    )

    images.edit_image(SYSTEM, "debian", {"name": "trixie"})

    assert "1 host runs it" in admin_client.get("/images/trixie/delete/").text
    assert fresh(host).version > host.version and fresh(other).image_name == "x"


def test_open_work_follows_an_image_that_is_renamed_even_if_another_takes_its_name(ironic):
    ids = [str(host_in("available", ironic, name).pk) for name in "ab"]
    batch_requests.request_batch(
        SYSTEM, {"kind": "provision", "hosts": ids, "params": {"image": "debian"}, "concurrency": 1}
    )
    dispatch()

    images.edit_image(SYSTEM, "debian", {"name": "trixie"})
    fleet.make_image("debian")
    operation = open_operation("a")
    fleet.run_steps(operation, until="deploy")
    operation.steps.filter(name="deploy").update(intents={"deploy": {"erases": True}})
    progress.finish_step(operation.pk, "deploy", "", {})
    dispatch()

    assert Host.objects.get(name="a").image_name == "trixie"
    assert open_operation("b").params["image"] == "trixie"
    succeed("b")


def test_deleting_an_image_that_a_rule_needs_is_not_offered(admin_client, ironic):
    make_rule(action="provision", image="debian", erase_disks=True)

    page = admin_client.get("/images/debian/delete/").text

    assert "Change the rule first" in page and "Delete the image" not in page


@pytest.mark.parametrize(
    ("typed", "drive"),
    [
        ({"keep_config_drive": "on"}, {"user_data": "marker-data", "meta_data": {"a": "b"}}),
        ({"keep_config_drive": "on", "user_data": "new"}, {"user_data": "new", "meta_data": {"a": "b"}}),
        ({}, {}),
    ],
)
def test_provisioning_a_failed_host_offers_to_keep_its_user_data(admin_client, ironic, typed, drive):
    host = host_in("failed", ironic)
    store_deployment(host, {"config_drive": {"user_data": "marker-data", "meta_data": {"a": "b"}}})
    address = f"/hosts/{host.pk}/provision/"

    page = admin_client.get(address)
    admin_client.post(address, {"key": "k", "image": "debian", "typed_name": host.name} | typed)

    assert page.context["form"]["keep_config_drive"].value() and "marker-data" not in page.text
    assert Operation.objects.get().secret_params["deployment"]["config_drive"] == drive


def test_a_host_that_is_not_failed_never_gets_earlier_user_data(admin_client, ironic):
    host = host_in("available", ironic)
    store_deployment(host, {"config_drive": {"user_data": "marker-data"}})

    assert "keep_config_drive" not in admin_client.get(f"/hosts/{host.pk}/provision/").text
    operation = fleet.ask("provision", host, image="debian", keep_config_drive=True)
    assert operation.secret_params["deployment"]["config_drive"] == {}
