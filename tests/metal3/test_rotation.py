"""A rotated BMC password reaches the BareMetalHost's Secret, and the Secret never puts the old one back."""

import base64

import pytest

from inventory.models import Event, Host, Resource
from inventory.services.hosts import bmc_credentials
from tests.support.builders.records import Records
from tests.support.metal3.controllers import own
from tests.support.metal3.management import add_management_cluster
from tests.support.waiting import wait_for
from workflows.steps.bmc_nodes import require_writable_secrets

OLD = "marker-password"


@pytest.fixture
def records(transactional_db):
    return Records()


def test_a_shared_secret_is_left_alone_and_a_resources_own_is_rewritten(records, metal3, kube):
    ironic = records.ironic("ams-1")
    one, other = (
        own(records, metal3, name, ironic, bmc_address=f"redfish://127.0.0.1:{port}")
        for name, port in (("one", 1), ("other", 2))
    )
    metal3.patch("one", {"bmc": {"credentialsName": "other-bmc"}})
    add_management_cluster(kube)
    wait_for(lambda: Resource.objects.filter(secret_name="other-bmc", governs=True).count() == 2)

    def secret_of(host):
        name = metal3.get(host.name)["spec"]["bmc"]["credentialsName"]
        return name, base64.b64decode(kube.get(f"{metal3.secrets}/{name}")["data"]["password"]).decode().strip()

    def rotate(host, password):
        host = Host.objects.get(pk=host.pk)
        require_writable_secrets([host])
        change = bmc_credentials.begin_change(host, None, host.bmc_username)
        change.password = password
        change.save()
        bmc_credentials.apply_change(change)
        wait_for(lambda: not Host.objects.get(pk=host.pk).secret_outdated)

    rotate(one, "First-new-1")
    assert secret_of(one)[1] == "First-new-1" and secret_of(other) == ("other-bmc", OLD)

    wait_for(lambda: len(kube.get(f"{metal3.secrets}/other-bmc")["metadata"]["ownerReferences"]) == 1)
    rotate(other, "Second-new-2")
    assert secret_of(other) == ("other-bmc", "Second-new-2")

    metal3.secret("other-bmc", password=OLD)
    wait_for(lambda: "has replaced" in str(Resource.objects.get(name="other").remarks))
    assert [host.bmc_password for host in Host.objects.order_by("name")] == ["First-new-1", "Second-new-2"]
    assert not Event.objects.filter(type="host.edited", changes__has_key="bmc_password")

    metal3.secret("other-bmc", password="Typed-by-hand-3")
    wait_for(lambda: Host.objects.get(name="other").bmc_password == "Typed-by-hand-3")
