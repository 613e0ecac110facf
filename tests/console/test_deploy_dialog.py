"""The dialogs of a provision and a rebuild say which disk is written, and offer to skip the checks."""

import re
from uuid import uuid4

import pytest

from inventory.models import Batch, Operation
from inventory.policy.access import SYSTEM
from inventory.services import images
from inventory.services.hosts.deployments import store_deployment
from tests.support.builders import fleet
from tests.support.builders.clustered import cluster, free_hosts
from tests.support.builders.inspected import SSD, inspect
from tests.support.builders.records import Records

NO_SUCH_DISK = '{"deviceName": "/dev/vda"}'


@pytest.fixture
def host(db):
    fleet.make_image()
    return fleet.make_host(state="failed", ironic=fleet.make_ironic(), node_uuid=uuid4())


def written(page):
    return re.findall(r'will be written is <strong class="mono">([^<]+)', page.text)


def test_rule_10_the_dialog_names_the_disk_by_the_hints_that_the_request_would_get(admin_client, host):
    fleet.observe_host(inspect(host), root_device={"serialNumber": SSD["serial"]})
    store_deployment(host, {"root_device": {"deviceName": "/dev/sda"}})

    provision, rebuild = (admin_client.get(f"/hosts/{host.pk}/{kind}/") for kind in ("provision", "rebuild"))

    assert (written(provision), written(rebuild)) == (["/dev/sdb"], ["/dev/sda"])
    assert ["change between boots" in page.text for page in (provision, rebuild)] == [False, True]
    assert written(admin_client.get(f"/hosts/{host.pk}/rebuild/", {"root_device": '{"size": 2}'})) == ["/dev/sdc"]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"root_device": NO_SUCH_DISK}, "This will be refused"),
        ({"root_device": '{"rotational": false}'}, "The hints match 2 disks"),
        *(({"root_device": text}, "hints are not valid") for text in ('{"size', "[1]", "0", '{"colour": 1}')),
        ({"root_device": '{"model": "<b>x"}'}, "&lt;b&gt;x"),
        ({"image": "live"}, "to no disk"),
    ],
)
def test_rule_10_the_dialog_says_why_it_names_no_disk(admin_client, host, typed, words):
    images.create_image(SYSTEM, {"name": "live", "url": "http://127.0.0.1:1/live", "format": "live-iso"})

    page = admin_client.get(f"/hosts/{inspect(host).pk}/provision/", typed)

    assert words in page.text and not written(page)


def test_rule_10_the_dialog_names_no_disk_that_only_the_bmc_has_listed(admin_client, host):
    page = admin_client.get(f"/hosts/{inspect(host, [SSD], by='bmc').pk}/provision/")

    assert "Not checked: which disk will be written, because no inspection by the agent" in page.text


def test_rule_10_the_dialog_is_refused_until_the_checks_are_skipped_and_a_retry_says_so(admin_client, host):
    address = f"/hosts/{inspect(host).pk}/rebuild/"
    form = {"key": "k", "image": "debian-13", "typed_name": "web-1", "root_device": NO_SUCH_DISK}

    refused = admin_client.post(address, form)

    assert "No disk matches" in refused.context["form"].errors["root_device"][0]
    assert refused.status_code == 400 and not Operation.objects.exists()
    assert admin_client.post(address, form | {"skip_checks": "on"}).status_code == 302
    failed = fleet.fail_at(Operation.objects.get(params__skip_checks=True), "deploy")
    assert "It skipped the checks" in admin_client.get(f"/operations/{failed.pk}/retry/").text


@pytest.mark.parametrize(("tick", "params"), [({}, {}), ({"skip_checks": "on"}, {"skip_checks": True})])
def test_rule_10_a_batch_skips_the_checks_only_if_that_is_ticked(admin_client, host, tick, params):
    form = {"key": "k", "image": "debian-13", "typed_name": "1", "hosts": host.pk, "concurrency": 1}

    admin_client.post("/hosts/bulk/rebuild/", form | tick)

    assert Batch.objects.get().params == {"image": "debian-13"} | params


@pytest.mark.parametrize(("given", "params"), [("false", {}), ("on", {"skip_checks": True})])
def test_rule_10_a_cluster_skips_the_checks_only_if_that_is_ticked(admin_client, db, given, params):
    free_hosts(Records())
    address, tick = f"/clusters/{cluster().name}/provision/", {"skip_checks": given}
    shown = admin_client.get(address, tick).context["preview"].plan.digest

    admin_client.post(address, {"key": "k", "typed_name": "k", "shown_plan": shown} | tick)

    assert Operation.objects.get().params == params
