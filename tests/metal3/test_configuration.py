"""When RAID, BIOS settings and firmware become operations, judged by our records alone."""

from dataclasses import replace

import pytest
from django.db import connection
from django.utils import timezone

from inventory.base.errors import Forbidden
from inventory.machine.bmc import parse_bmc
from inventory.metal3 import holds
from inventory.metal3.firmware import COMPONENTS, POLICY, SETTINGS
from inventory.metal3.resource import REBOOT, RETRY
from inventory.models import Event, Host, Ironic, Operation, Profile, Step
from inventory.models import Resource as Link
from inventory.policy.access import SYSTEM, Actor
from inventory.services.backup.restores import begin_restore
from tests.support.metal3.firmware import read, update
from tests.support.metal3.resources import IMAGE, Resource, end, host_in, register
from tests.support.web.clients import make_user

MIRROR = {"hardwareRAIDVolumes": [{"level": "1", "sizeGibibytes": 100}]}
MIRROR_DISKS = [{"raid_level": "1", "size_gb": 100}]
SOFTWARE = {"softwareRAIDVolumes": [{"level": "1"}]}
SOFTWARE_DISKS = [{"raid_level": "1", "size_gb": "MAX", "controller": "software"}]
OFF = {"settings": {"LogicalProc": "Disabled"}}
NEW_BIOS = {"updates": [update("bios", 2)]}


@pytest.fixture
def cluster(records):
    records.ironic("ams-1")
    return register()


def give(resource, kind, spec, status=None, generation=1):
    document = {"metadata": {"uid": kind, "generation": generation}, "spec": spec, "status": status or {}}
    resource.inputs = replace(resource.inputs, firmware=resource.inputs.firmware | {kind: document})


def free(cluster, spec=None, volumes=None, status=None):
    read(host_in("available"), volumes)
    return Resource(cluster, spec, status)


def running(cluster, **spec):
    read(host_in("provisioned", image_name="os"))
    resource = Resource(cluster, {"image": IMAGE})
    assert resource.settle() == ("provisioned", [])
    resource.spec |= spec
    return resource


def left_available(**provisioning):
    return {"lastUpdated": "then", "provisioning": {"state": "available"} | provisioning}


def params():
    return Operation.objects.filter(kind="configure").latest("created_at").params


def run_steps(**states):
    operation = Operation.objects.get(state__in=["queued", "running"])
    Operation.objects.filter(pk=operation.pk).update(state="running", started_at=timezone.now())
    for name, state in states.items():
        assert Step.objects.filter(operation=operation, name=name).update(state=state, started_at=timezone.now())


def status(resource):
    return resource.document["status"]


def reboot(resource):
    resource.annotations[REBOOT] = ""
    resource.settle()
    end(power="off")
    return resource.settle()


def as_the_last_release_wrote_it():
    with connection.cursor() as cursor:
        cursor.execute("UPDATE inventory_resource SET holds = DEFAULT, seen = seen - 'raid' - 'flashed'")


@pytest.mark.parametrize(
    ("raid", "volumes", "built"),
    [
        (None, MIRROR_DISKS, None),
        ({"hardwareRAIDVolumes": None, "softwareRAIDVolumes": None}, SOFTWARE_DISKS, None),
        ({"softwareRAIDVolumes": []}, MIRROR_DISKS, None),
        ({"softwareRAIDVolumes": []}, None, None),
        ({"softwareRAIDVolumes": []}, SOFTWARE_DISKS, []),
        ({"hardwareRAIDVolumes": []}, MIRROR_DISKS, []),
        (SOFTWARE, None, SOFTWARE_DISKS),
        (
            {
                "hardwareRAIDVolumes": [
                    {"level": "5", "sizeGibibytes": 9, "name": "data", "rotational": False, "numberOfPhysicalDisks": 3}
                ]
            },
            None,
            [
                {
                    "raid_level": "5",
                    "size_gb": 9,
                    "volume_name": "data",
                    "disk_type": "ssd",
                    "number_of_physical_disks": 3,
                }
            ],
        ),
        (
            {"softwareRAIDVolumes": [{"level": "1", "physicalDisks": [{"deviceName": "/dev/sda"}, {"hctl": "1"}]}]},
            None,
            [SOFTWARE_DISKS[0] | {"physical_disks": [{"name": "s== /dev/sda"}, {"hctl": "s== 1"}]}],
        ),
    ],
)
def test_null_keeps_raid_and_an_empty_list_deletes_only_its_own_kind(cluster, raid, volumes, built):
    resource = free(cluster, {"raid": raid}, volumes)

    if built is None:
        assert resource.settle() == ("available", [])
    else:
        assert resource.settle() == ("preparing", ["configure"])
        assert params() == {"raid": {"logical_disks": built}, "erase": True}


def test_raid_is_built_once_before_the_provision_and_reported_once_it_is_there(cluster):
    resource = free(cluster, {"raid": SOFTWARE, "image": IMAGE})
    resource.reconcile(dies_before_writing=True)
    assert resource.settle() == ("preparing", ["configure"]) and "raid" not in status(resource)["provisioning"]

    end()
    resource.reconcile(dies_before_writing=True)

    assert resource.settle() == ("provisioning", ["configure", "provision"])
    assert status(resource)["provisioning"]["raid"] == SOFTWARE
    # The default, /dev/sda, is a member of the array.
    assert "root_device" not in Operation.objects.get(kind="provision").params


@pytest.mark.parametrize(
    ("raid", "cause"),
    [
        (MIRROR | SOFTWARE, "not both"),
        ({"softwareRAIDVolumes": [{"level": "0"}]}, "must be RAID 1"),
        ({"hardwareRAIDVolumes": [{"level": "1", "physicalDisks": ["a", "b"]}]}, "controller: "),
        ({"hardwareRAIDVolumes": [{"level": "1", "sizeGibibytes": 9, "name": "a"}] * 2}, "same name"),
        ({"hardwareRAIDVolumes": [{"level": "1"}]}, "sizeGibibytes, or else"),
        ({"softwareRAIDVolumes": [7]}, "level: "),
    ],
)
def test_rule_10_invalid_raid_is_a_preparation_error_and_nothing_is_provisioned(cluster, raid, cause):
    resource = free(cluster, {"raid": raid, "image": IMAGE})

    assert resource.settle() == ("preparing", [])
    assert status(resource)["errorType"] == "preparation error" and cause in status(resource)["errorMessage"]


def test_rule_1_failed_raid_is_not_repeated_and_the_old_volumes_are_no_longer_claimed(cluster):
    resource = free(cluster, {"raid": MIRROR}, MIRROR_DISKS, left_available(raid=MIRROR))
    assert resource.settle() == ("available", [])
    resource.spec["raid"] = SOFTWARE
    resource.settle()
    run_steps(build_raid="failed")
    end("failed", "clean_failed")
    Host.objects.update(state="failed", node_state="clean failed")

    assert resource.settle() == ("preparing", ["configure"]) and "raid" not in status(resource)["provisioning"]
    assert "configure again, which erases disks" in resource.outcome.problem
    resource.spec["raid"] = MIRROR
    assert resource.settle() == ("preparing", ["configure"] * 2)
    end()
    assert resource.settle()[1] == ["configure", "configure", "clean"]


def test_rule_1_raid_waits_until_a_running_host_is_free_even_through_a_serviced_reboot(cluster):
    resource = running(cluster, raid=MIRROR)
    give(resource, POLICY, {"firmwareSettings": "onReboot", "firmwareUpdates": "onReboot"})

    assert (
        reboot(resource) == ("provisioned", ["soft_off", "on"])
        and "once the host is free" in resource.outcome.remarks[0]
    )
    end(power="on")
    resource.spec["image"] = None
    resource.settle()
    end(state="succeeded")
    Host.objects.update(state="available")
    assert resource.settle() == ("preparing", ["soft_off", "on", "deprovision", "configure"])


def test_rule_1_what_an_operator_has_applied_is_not_applied_again_and_later_edits_are(cluster):
    as_go_wrote_it = {"hardwareRAIDVolumes": None, "softwareRAIDVolumes": [{"level": "1", "rootVolume": False}]}
    resource = free(cluster, {"raid": SOFTWARE}, status=left_available(raid=as_go_wrote_it))
    give(resource, SETTINGS, {"settings": {"Delay": 60}})
    give(resource, COMPONENTS, NEW_BIOS, NEW_BIOS)

    assert resource.settle() == ("available", []) and resource.outcome.remarks == []
    assert status(resource)["provisioning"]["raid"] == as_go_wrote_it
    give(resource, COMPONENTS, {"updates": [update("bios", 2), update("bmc", 2)]}, NEW_BIOS)
    assert resource.settle() == ("preparing", ["configure"])
    assert params() == {"firmware": [update("bmc", 2)], "erase": False}


def test_an_invalid_setting_is_reported_and_holds_up_nothing_else(cluster):
    resource = free(cluster)
    give(resource, SETTINGS, {"settings": {"LogicalProc": "Disabled", "Delay": 5}})
    give(resource, COMPONENTS, {"updates": [update("gpu", 2)]})

    assert resource.settle() == ("available", [])
    settings, components = resource.outcome.remarks
    assert "Delay must be at least 60" in settings and "Use bios, bmc or nic:ID" in components


def test_a_queued_configuration_is_replaced_when_its_settings_change_and_a_profile_adds_nothing(cluster):
    resource = free(cluster)
    Host.objects.update(named_profile=Profile.objects.create(name="p", raid={"logical_disks": MIRROR_DISKS}))
    give(resource, SETTINGS, OFF)
    resource.settle()

    give(resource, SETTINGS, {"settings": {"Delay": "90", "Model": "R1"}})

    assert resource.settle() == ("preparing", ["configure"])
    assert Operation.objects.get(state="queued").plan["wanted"] == {"bios": {"Delay": 90}}


def test_rule_3_a_url_is_flashed_once_though_a_later_step_fails_and_the_status_is_never_written(cluster):
    resource = free(cluster)
    give(resource, SETTINGS, OFF)
    give(resource, COMPONENTS, NEW_BIOS)
    resource.settle()
    run_steps(flash="succeeded", apply_bios="failed")
    end("failed", "clean_failed")
    assert resource.settle() == ("preparing", ["configure"]) and "erases" not in resource.outcome.problem

    resource.annotations[RETRY] = ""
    resource.settle()
    assert params() == {"bios": OFF["settings"], "erase": False}
    read(Host.objects.get(), LogicalProc="Disabled")
    end()
    assert resource.settle() == ("available", ["configure"] * 2)

    # `clusterctl move` makes a new link, and drops the status of the HostFirmwareComponents.
    Link.objects.all().delete()
    assert resource.settle() == ("available", ["configure"] * 2) and resource.outcome.remarks == []


def test_rule_3_an_edit_of_something_else_does_not_repeat_a_failed_flash(cluster):
    resource = free(cluster)
    give(resource, COMPONENTS, NEW_BIOS)
    resource.settle()
    run_steps(flash="failed")
    end("failed", "outcome_unknown")

    give(resource, SETTINGS, OFF)
    assert resource.settle() == ("preparing", ["configure"]) and "outcome_unknown" in resource.outcome.problem
    give(resource, COMPONENTS, {"updates": [update("bios", 3)]})
    assert resource.settle() == ("preparing", ["configure"] * 2)


def test_rule_1_a_setting_that_still_differs_after_a_success_causes_no_second_reboot(cluster):
    resource = free(cluster)
    give(resource, SETTINGS, OFF)
    resource.settle()
    end()

    assert resource.settle() == ("preparing", ["configure"]) and "not repeated" in resource.outcome.problem


@pytest.mark.parametrize("policy", [None, {"firmwareSettings": "onPreparing", "firmwareUpdates": "onReboot"}])
def test_rule_1_without_its_policy_a_reboot_is_only_a_reboot(cluster, policy):
    resource = running(cluster)
    give(resource, SETTINGS, OFF)
    if policy:
        give(resource, POLICY, policy)

    assert reboot(resource) == ("provisioned", ["soft_off", "on"])


@pytest.fixture
def serviced(cluster):
    resource = running(cluster)
    give(resource, SETTINGS, OFF)
    give(resource, COMPONENTS, NEW_BIOS)
    give(resource, POLICY, {"firmwareSettings": "onReboot"})
    assert resource.settle() == ("provisioned", [])
    return resource


def test_a_reboot_services_what_the_policy_names_and_the_host_stays_provisioned(serviced):
    assert reboot(serviced) == ("provisioned", ["soft_off", "configure"])
    run_steps(apply_bios="running")
    assert serviced.settle()[0] == "provisioned" and status(serviced)["operationalStatus"] == "servicing"
    assert params() == {"bios": OFF["settings"], "erase": False}

    read(Host.objects.get(), LogicalProc="Disabled")
    end(power="on")

    assert serviced.settle() == ("provisioned", ["soft_off", "configure"])
    assert status(serviced)["operationalStatus"] == "OK"


def test_a_failed_servicing_powers_the_host_on_and_is_repeated_only_by_a_retry_and_a_reboot(serviced):
    reboot(serviced)
    end("failed", "service_failed")
    assert serviced.settle() == ("provisioned", ["soft_off", "configure", "on"])
    end(power="on")

    assert reboot(serviced)[1][3:] == ["soft_off", "on"] and status(serviced)["errorType"] == "servicing error"
    end(power="on")
    serviced.annotations[RETRY] = ""
    assert serviced.settle()[1][5:] == [] and status(serviced)["operationalStatus"] == "OK"
    assert reboot(serviced)[1][5:] == ["soft_off", "configure"]


def test_with_the_settings_withdrawn_a_reboot_takes_the_node_out_of_service_failed(serviced):
    reboot(serviced)
    end("failed", "service_failed", power="on", node_state="service failed")
    give(serviced, SETTINGS, {"settings": {}})
    serviced.settle()
    assert status(serviced)["errorType"] == "servicing error"

    assert reboot(serviced)[1][2:] == ["soft_off", "configure"] and params()["parts"] == []
    end("failed", "service_failed")
    assert serviced.settle()[1][4:] == ["on"]


def test_a_refused_servicing_does_not_keep_the_host_off(serviced):
    Ironic.objects.update(api_version="1.86")

    assert reboot(serviced) == ("provisioned", ["soft_off", "on"])
    assert status(serviced)["errorType"] == "servicing error" and "1.87" in status(serviced)["errorMessage"]


def ask_for_everything(resource):
    resource.spec["raid"] = MIRROR
    give(resource, SETTINGS, OFF)
    give(resource, COMPONENTS, NEW_BIOS)


@pytest.mark.parametrize("cause", ["upgrade", "took this resource over", "restored from a backup"])
def test_rule_1_what_may_be_old_waits_for_an_acknowledgement(cluster, cause):
    resource = free(cluster, status=left_available())
    if cause != "took this resource over":
        resource.settle()
        as_the_last_release_wrote_it() if cause == "upgrade" else begin_restore(timezone.now())
    ask_for_everything(resource)

    assert resource.settle() == ("available", []) and resource.outcome.problem == ""
    (honoured,) = [each for each in status(resource)["conditions"] if each["type"] == "SpecHonoured"]
    assert honoured["status"] == "False" and honoured["message"].count(cause) == 3
    with pytest.raises(Forbidden):
        holds.acknowledge_resource(Actor.for_user(make_user("olga", "operator")), Link.objects.get().pk)

    assert holds.acknowledge_management_cluster(SYSTEM, "mgmt") == 1
    assert resource.settle() == ("preparing", ["configure"]) and params().keys() > {"raid", "bios", "firmware"}
    assert "erased" in Event.objects.get(type="bare_metal_host.acknowledged").changes["raid"]["before"]


def test_rule_1_an_upgrade_services_no_reboot_and_frees_only_the_parts_that_ask_for_nothing(serviced):
    as_the_last_release_wrote_it()

    assert reboot(serviced) == ("provisioned", ["soft_off", "on"])
    assert Link.objects.get().holds == {"bios": "upgrade", "firmware": "upgrade"}


def test_rule_1_an_acknowledgement_covers_only_what_was_shown(cluster):
    resource = free(cluster)
    resource.inputs = replace(resource.inputs, unreadable=frozenset([SETTINGS, COMPONENTS]))
    resource.settle()
    assert holds.acknowledge_management_cluster(SYSTEM, "mgmt") == 0

    resource.inputs = replace(resource.inputs, unreadable=frozenset())
    give(resource, COMPONENTS, NEW_BIOS)

    assert resource.settle() == ("available", []) and "right to read" in resource.outcome.remarks[0]


def test_rule_1_settings_stay_on_hold_until_the_bios_is_read(cluster):
    host = host_in("available")
    resource = Resource(cluster, status=left_available())
    give(resource, SETTINGS, OFF, OFF)
    assert resource.settle() == ("available", []) and resource.outcome.remarks == []

    read(host)

    assert resource.settle() == ("available", []) and Link.objects.get().unacknowledged.keys() == {"bios"}


def test_rule_1_an_empty_list_of_software_volumes_stays_on_hold_until_the_raid_is_read(cluster):
    host = host_in("provisioned", image_name="os")
    resource = Resource(cluster, {"image": IMAGE, "raid": {"softwareRAIDVolumes": []}})
    resource.settle()
    as_the_last_release_wrote_it()
    assert resource.settle() == ("provisioned", [])

    read(host, SOFTWARE_DISKS)

    assert resource.settle() == ("provisioned", []) and Link.objects.get().unacknowledged.keys() == {"raid"}


def test_rule_1_an_empty_list_of_hardware_volumes_stays_on_hold_while_the_host_uses_ipmi(cluster):
    bmc = {"address": "ipmi://127.0.0.1", "credentialsName": "s"}
    host_in("provisioned", image_name="os", bmc_address=bmc["address"], bmc_identity=parse_bmc(bmc["address"]).identity)
    resource = Resource(cluster, {"image": IMAGE, "bmc": bmc, "raid": {"hardwareRAIDVolumes": []}})
    resource.settle()
    as_the_last_release_wrote_it()
    assert resource.settle() == ("provisioned", [])

    bmc["address"] = "redfish://127.0.0.1/h"
    Host.objects.update(bmc_address=bmc["address"], bmc_identity=parse_bmc(bmc["address"]).identity)

    assert resource.settle() == ("provisioned", []) and Link.objects.get().unacknowledged.keys() == {"raid"}


def test_rule_1_firmware_from_a_restored_cluster_is_not_flashed_back(cluster):
    resource, older = free(cluster), {"updates": [update("bios", 1)]}
    give(resource, COMPONENTS, NEW_BIOS, NEW_BIOS, generation=3)
    resource.settle()

    give(resource, COMPONENTS, older, generation=2)

    assert resource.settle() == ("available", []) and "earlier generation" in resource.outcome.remarks[0]


def test_rule_9_volumes_that_changed_since_are_reported_and_not_rebuilt(cluster):
    resource = free(cluster, {"raid": MIRROR}, SOFTWARE_DISKS, left_available(raid=MIRROR))

    assert resource.settle() == ("available", []) and "now has software RAID 1" in resource.outcome.remarks[0]
