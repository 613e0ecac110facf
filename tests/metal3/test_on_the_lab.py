"""The controller with real Ironics: taking over from a baremetal-operator, and moving between Ironics."""

from inventory.access import SYSTEM
from inventory.models import Host, Operation
from inventory.services import management
from tests.support.capm3 import Metal3
from tests.support.waiting import wait_for

CURRENT = "ironyard/current-ironic"


def register(kube):
    asked = {"name": "mgmt", "kubeconfig": kube.kubeconfig, "namespaces": [kube.namespace], "default_site": "ams"}
    management.create_management_cluster(SYSTEM, asked)


def as_an_operator_left_it(fleet, metal3, host, spec, state):
    machine = fleet.machine(host)
    resource = metal3.add(machine, spec | {"online": True}, finalizers=["baremetalhost.metal3.io"])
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
        write.body["status"]["provisioning"]["state"] for write in kube.writes() if write.resource.endswith("/status")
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
    management.delete_management_cluster(SYSTEM, "mgmt")
    returned = Host.objects.get(state="provisioned", resource=None)
    fleet.run("forget", returned, keep_node=True)
    wait_for(lambda: Host.objects.filter(node_uuid=returned.node_uuid, managed=False).exists(), "it to be watched")
    assert fleet.lab.log(since=mark) == []
