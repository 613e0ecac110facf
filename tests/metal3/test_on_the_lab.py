"""The controller with real Ironics: taking over from a baremetal-operator, and moving between Ironics."""

import pytest

from inventory.metal3 import management_clusters
from inventory.models import Host, Operation
from inventory.policy.access import SYSTEM
from tests.support.metal3 import firmware
from tests.support.metal3.capm3 import Metal3, image_spec
from tests.support.waiting import wait_for

CURRENT = "ironyard/current-ironic"


def register(kube):
    asked = {"name": "mgmt", "kubeconfig": kube.kubeconfig, "namespaces": [kube.namespace], "default_site": "ams"}
    management_clusters.create_management_cluster(SYSTEM, asked)


def as_an_operator_left_it(fleet, metal3, host, spec, state):
    machine = fleet.machine(host)
    resource = metal3.add(machine, {"online": True} | spec, finalizers=["baremetalhost.metal3.io"])
    node = [
        {"op": "remove", "path": "/extra/ironyard"},
        {"op": "add", "path": "/name", "value": f"{metal3.namespace}~{host.name}"},
        {"op": "add", "path": "/instance_uuid", "value": resource["metadata"]["uid"]},
    ]
    wait_for(lambda: fleet.lab.ironics["ams-1"].request("PATCH", f"nodes/{host.node_uuid}", node).ok)
    provisioning = {"state": state, "ID": str(host.node_uuid), "image": spec.get("image", {"url": ""})}
    status = {"operationalStatus": "OK", "errorMessage": "", "poweredOn": True, "lastUpdated": "2026-01-01T00:00:00Z"}
    status |= {"provisioning": provisioning, "hardware": {"hostname": "as-inspected-then"}}
    metal3.kube.patch(f"{metal3.hosts}/{host.name}/status", {"status": status})


def test_rule_1_taking_over_a_free_host_with_a_manageable_node_writes_nothing_to_its_machine(fleet, kube):
    fleet.ironic()
    metal3, host = Metal3(kube), fleet.host_in("enrolled")
    as_an_operator_left_it(fleet, metal3, host, {"online": False}, "available")
    Host.objects.all().delete()
    mark = fleet.lab.mark()

    register(kube)

    taken = wait_for(lambda: Host.objects.filter(managed=True, state="available", operation=None).first(), timeout=90)
    metal3.wait_for_state(host.name, "available")
    assert (taken.node_uuid, taken.uncleaned, fleet.lab.log(since=mark)) == (host.node_uuid, True, [])


def test_a_takeover_touches_no_machine_and_labels_move_hosts_without_undoing_a_persons_move(fleet, kube):
    fleet.pair()
    metal3, image = Metal3(kube), fleet.lab.images["debian-12"]
    claimed, external = fleet.running(2, protected=False)
    wanted = {"image": {"url": image.url, "checksum": image.checksum}}
    as_an_operator_left_it(fleet, metal3, claimed, wanted, "provisioned")
    as_an_operator_left_it(fleet, metal3, external, {"externallyProvisioned": True}, "externally provisioned")
    Host.objects.all().delete()

    register(kube)
    for host, state in [(claimed, "provisioned"), (external, "externally provisioned")]:
        taken = metal3.wait(host.name, lambda it: it["status"]["goodCredentials"], "to be adopted")
        assert (taken["status"]["provisioning"]["ID"], taken["status"]["provisioning"]["state"]) == (
            str(host.node_uuid),
            state,
        )
        assert taken["status"]["hardware"] == {"hostname": "as-inspected-then"}
    ours = {each.name: Host.objects.get(node_uuid=each.node_uuid) for each in (claimed, external)}
    assert [host.protected for host in ours.values()] == [False, True]

    metal3.patch(external.name, labels={"ironyard/ironic": "ams-2"})
    metal3.wait(external.name, lambda it: it["metadata"]["annotations"][CURRENT] == "ams-2")
    fleet.finish(Operation.objects.get(kind="migrate"))
    fleet.run("migrate", ours[external.name], target="ams-1")
    fleet.machine(external).set_bmc_password("rotated")
    version = metal3.secret(f"{external.name}-bmc", password="rotated")["metadata"]["resourceVersion"]
    rotated = metal3.wait(external.name, lambda it: it["status"]["goodCredentials"]["credentialsVersion"] == version)
    assert (
        rotated["metadata"]["annotations"][CURRENT] == "ams-1" and Operation.objects.filter(kind="migrate").count() == 2
    )
    states = [
        write.body["status"]["provisioning"]["state"]
        for write in kube.writes()
        if write.resource == "baremetalhosts/status"
    ]
    assert set(states) == {"provisioned", "externally provisioned"} and fleet.log() == []

    metal3.release(claimed.name)
    metal3.wait_for_state(claimed.name, "available", poweredOn=False)
    assert [entry.machine for entry in fleet.log(kind="disk_erase")] == [claimed.name]

    mark = fleet.lab.mark()
    metal3.annotate(external.name, "baremetalhost.metal3.io/detached")
    metal3.wait_for_state(external.name, "externally provisioned", operationalStatus="detached")
    wait_for(lambda: [node["provision_state"] for node in fleet.nodes()] == ["available"], "its node to go")
    metal3.annotate(external.name, "baremetalhost.metal3.io/detached", None)
    wait_for(lambda: Host.objects.filter(state="provisioned", protected=True, operation=None).exists(), "its return")
    management_clusters.delete_management_cluster(SYSTEM, "mgmt")
    returned = Host.objects.get(state="provisioned", resource=None)
    fleet.run("forget", returned, keep_node=True)
    wait_for(lambda: Host.objects.filter(node_uuid=returned.node_uuid, managed=False).exists(), "it to be watched")
    assert fleet.lab.log(since=mark) == []


@pytest.mark.extended
@pytest.mark.timeout(600)
def test_a_host_is_prepared_before_its_provision_and_flashed_at_a_reboot(fleet, kube):
    fleet.ironic()
    metal3, host = Metal3(kube), fleet.host_in("available")
    machine, name = fleet.machine(host), host.name
    machine.add_drives(2)
    raid = {"hardwareRAIDVolumes": [{"level": "1", "sizeGibibytes": 800}]}
    firmware.create(kube, "hostfirmwaresettings", name, {"settings": {"LogicalProc": "Disabled"}})
    firmware.create(kube, "hostupdatepolicies", name, {"firmwareUpdates": "onReboot"})
    spec = {"online": True, "raid": raid, "rootDeviceHints": {"minSizeGigabytes": 3000}}
    metal3.add(machine, spec | {"image": image_spec(fleet.lab.images["debian-12"])})

    register(kube)

    metal3.wait(name, lambda it: it["status"]["provisioning"]["state"] == "provisioned", timeout=240)
    settings = kube.get(firmware.path(kube, "hostfirmwaresettings", name))["status"]["settings"]
    assert metal3.get(name)["status"]["provisioning"]["raid"] == raid and settings["LogicalProc"] == "Disabled"
    assert ([each["level"] for each in machine.volumes()], machine.bios()["LogicalProc"]) == (["1"], "Disabled")

    mark, components = fleet.lab.mark(), firmware.path(kube, "hostfirmwarecomponents", name)
    updates = [{"component": "bios", "url": fleet.lab.firmware_url("bios", "2.5.0")}]
    kube.patch(components, {"spec": {"updates": updates}})
    metal3.annotate(name, "reboot.metal3.io")

    wait_for(lambda: kube.get(components)["status"].get("updates") == updates, "the flash", 180)
    metal3.wait_for_state(name, "provisioned", operationalStatus="OK", poweredOn=True)
    versions = {each["component"]: each["currentVersion"] for each in kube.get(components)["status"]["components"]}
    work = [each.kind for each in fleet.lab.log(since=mark) if each.kind in ("flash", "disk_erase", "volume_change")]
    assert (versions["bios"], work) == ("2.5.0", ["flash"])
