"""HostFirmwareSettings, FirmwareSchema and HostFirmwareComponents on a real API server, with no Ironic."""

import pytest

from inventory.models import Host, ManagementCluster, Operation, Resource, Step
from tests.support.builders.records import Records
from tests.support.metal3 import firmware
from tests.support.metal3.controllers import own, register
from tests.support.metal3.firmware import conditions, path, read, update
from tests.support.metal3.management import IN_THE_NAMESPACE, add_management_cluster
from tests.support.metal3.resources import end, host_in
from tests.support.waiting import wait_for
from workflows.metal3 import firmware_resources

SETTINGS, COMPONENTS = "hostfirmwaresettings", "hostfirmwarecomponents"


@pytest.fixture
def records(transactional_db):
    return Records()


def writes_at_rest(one):
    one.settle()
    mark = one.kube.mark()
    one.settle()
    return one.kube.writes(mark)


def test_each_host_gets_its_resources_and_their_status_follows_spec_and_machine(one, kube):
    host = host_in("available", power="on")
    read(host)
    uid = one.make()["metadata"]["uid"]
    assert writes_at_rest(one) == []

    settings = kube.get(path(kube, SETTINGS, "h"))
    schema = kube.get(path(kube, "firmwareschemas", settings["status"]["schema"]["name"]))["spec"]["schema"]
    assert (settings["status"]["settings"], settings["metadata"]["ownerReferences"][0]["uid"]) == (firmware.BIOS, uid)
    assert schema["Delay"] == {"attribute_type": "Integer", "lower_bound": 60, "upper_bound": 600}
    assert conditions(settings) == {"ChangeDetected": "False", "Valid": "True"}

    kube.patch(path(kube, SETTINGS, "h"), {"spec": {"settings": {"Model": "R2"}}})
    kube.patch(path(kube, COMPONENTS, "h"), {"spec": {"updates": [update("bios", 2)]}})
    assert writes_at_rest(one) == [] and one.settle()["provisioning"]["state"] == "preparing"
    assert conditions(kube.get(path(kube, SETTINGS, "h"))) == {"ChangeDetected": "True", "Valid": "False"}
    assert conditions(kube.get(path(kube, COMPONENTS, "h"))) == {"ChangeDetected": "True", "Valid": "True"}

    Step.objects.update(state="succeeded")
    read(Host.objects.get(), version="2.0")
    end()
    assert writes_at_rest(one) == [] and one.settle()["provisioning"]["state"] == "available"
    components = kube.get(path(kube, COMPONENTS, "h"))
    assert components["status"]["updates"] == components["spec"]["updates"]
    assert components["status"]["components"][0] == {
        "component": "bios",
        "initialVersion": "1.0",
        "currentVersion": "2.0",
    }
    assert (conditions(components)["ChangeDetected"], Operation.objects.count()) == ("False", 1)


def test_without_the_crds_raid_is_still_acted_on_and_creating_is_not_tried_again(one, kube, monkeypatch):
    # The API server is shared, so the controller is made to ask for kinds that it does not have.
    absent = {kind: f"no{plural}" for kind, plural in firmware_resources.ALL_PLURALS.items()}
    monkeypatch.setattr(firmware_resources, "ALL_PLURALS", absent)
    read(host_in("available", power="on"))
    raid = {"hardwareRAIDVolumes": [{"level": "1", "sizeGibibytes": 100}]}
    one.make({"raid": raid})
    one.settle()
    end()

    assert writes_at_rest(one) == [] and one.settle()["provisioning"]["raid"] == raid
    assert (
        "HostFirmwareSettings is not acted on, because its CRD is not installed." in one.reconciler.firmware.refusals()
    )


def test_with_the_last_releases_rights_it_works_as_before_and_says_what_it_lacks(records, metal3, kube):
    read(own(records, metal3, "free", records.ironic("ams-1")))
    firmware.create(kube, COMPONENTS, "free", {"updates": [update("bios", 2)]})

    add_management_cluster(kube, [each for each in IN_THE_NAMESPACE if not each[1].startswith(("host", "firmware"))])

    metal3.wait_for_state("free", "available", errorMessage="")
    wait_for(lambda: ManagementCluster.objects.get().status_detail.count("lack a right") == 3)
    assert (ManagementCluster.objects.get().status, Resource.objects.get().remarks) == ("up", [])
    assert not Operation.objects.exists() and not [each for each in kube.writes() if each.code == 403]


def test_an_edit_of_the_settings_alone_wakes_the_controller(records, metal3, kube):
    read(own(records, metal3, "free", records.ironic("ams-1")))
    register(kube)
    wait_for(lambda: (kube.get(path(kube, COMPONENTS, "free")) or {}).get("status"))

    kube.patch(path(kube, SETTINGS, "free"), {"spec": {"settings": {"Delay": 90}}})

    metal3.wait_for_state("free", "preparing")
    assert Operation.objects.get().params["bios"] == {"Delay": 90}
