"""What a cluster says of the image and templates that its machines run."""

import pytest

from inventory.models import Host, Image, Machine
from inventory.policy.access import SYSTEM
from inventory.services.clusters import template_versions
from inventory.services.operations.operation_requests import request_operation
from tests.support.builders.clustered import hosts_of
from tests.support.builders.shown_clusters import free_hosts
from tests.support.builders.updated_clusters import deploy, edit, new_image, states, written

CURRENT = ["current"] * 3


@pytest.fixture
def edge(db):
    free_hosts(each=3)
    return written()


def rebuild(host, **params):
    return request_operation(SYSTEM, {"kind": "rebuild", "host": str(host.pk), "params": {"image": "os"} | params})


def test_an_edit_outdates_only_the_machines_that_it_concerns_and_undoing_it_makes_them_current(edge):
    edit(boot_seconds=5, api_vip="192.0.2.5", workers=4)
    assert states() == [*CURRENT, *CURRENT, "none"]

    edit(variables={"token": "another"}, workers=3)
    assert states() == CURRENT + ["outdated template"] * 3

    edit(variables={"token": "marker-variable"})
    assert states() == CURRENT * 2

    edit(domain_network_data={"rack-1": "links: []"})
    assert states().count("outdated template") == 2


def test_an_image_is_known_by_its_contents(edge):
    Image.objects.update(url="http://127.0.0.1/moved")
    assert states() == CURRENT * 2

    Image.objects.update(checksum="c" * 64)
    assert states() == ["outdated image"] * 6


def test_rule_9_a_machine_with_no_record_is_called_outdated_only_if_it_runs_another_image(edge):
    Machine.objects.update(image_digest="", template_digest="", template_version=None)
    Host.objects.filter(role="worker").update(image_name=None)
    edit(control_plane_user_data="another")
    assert states() == ["unknown"] * 6

    new_image()
    assert states() == ["outdated image"] * 3 + ["unknown"] * 3


def test_a_rebuild_by_hand_keeps_the_record_of_the_templates_only_if_it_keeps_the_config_drive(edge):
    kept, replaced, broken = hosts_of(edge, "worker")
    new_image()

    deploy(rebuild(kept, image="os-2"))
    deploy(rebuild(replaced, image="os-2", user_data="my own"))
    deploy(rebuild(broken, image="os-2"), "failed")

    assert states()[3:] == ["current", "unknown", "outdated failed"]


def test_versions_are_kept_while_a_machine_runs_them(edge, monkeypatch):
    monkeypatch.setattr(template_versions, "VERSIONS_KEPT", 1)
    for text in "aabc":
        cluster = edit(worker_user_data=text)

    assert template_versions.versions_of(cluster) == [4, 3, 1]
