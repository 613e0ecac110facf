"""Cluster API Provider Metal3's writes, on a real API server, with hosts of one namespace on two Ironics."""

import os
import signal

import pytest

from tests.support.metal3.capm3 import STATUS, Metal3
from tests.support.waiting import wait_for


@pytest.fixture
def metal3(api, kube):
    asked = {"name": "mgmt", "kubeconfig": kube.kubeconfig, "namespaces": [kube.namespace], "default_site": "ams"}
    api.create("management-clusters", **asked)
    yield Metal3(kube)
    api.call("DELETE", "management-clusters/mgmt/", expect=204)


def test_hosts_are_claimed_provisioned_remediated_moved_and_released_through_a_kill_and_an_expired_watch(
    api, metal3, kube, machines, lab
):
    ams, fra = machines.take("ams"), machines.take("fra")
    both = [ams.name, fra.name]

    def happened(machine, *kinds):
        return [entry.kind for entry in lab.log(machine, since=mark) if entry.kind in kinds]

    mark = lab.mark()
    metal3.add(ams, {"inspectionMode": "fast", "rootDeviceHints": {"deviceName": "/dev/sdb"}})
    metal3.add(fra, labels={"ironyard/site": "fra"})
    free = [metal3.wait_for_state(name, "available", poweredOn=False) for name in both]
    assert [each["metadata"]["annotations"]["ironyard/current-ironic"] for each in free] == ["ams-1", "fra-1"]
    assert {nic["mac"] for nic in free[1]["status"]["hardware"]["nics"]} == set(fra.macs)
    hardware_data = metal3.hardware_data(fra.name)
    assert hardware_data["spec"]["hardware"] == free[1]["status"]["hardware"]
    assert metal3.claimable() == both

    mark = lab.mark()
    ams.hold("write_image")
    for name, cleaning in zip(both, ("metadata", "disabled"), strict=True):
        metal3.claim(name)
        metal3.provision(name, lab.images["debian-12"], cleaning)
    ams.wait_until_held()
    assert metal3.get(ams.name)["status"]["provisioning"]["state"] == "provisioning"
    os.kill(api.installation.pid_of("worker"), signal.SIGKILL)
    ams.release()
    running = [metal3.wait_for_state(name, "provisioned", poweredOn=True) for name in both]
    assert [happened(machine, "image_write") for machine in (ams, fra)] == [["image_write"]] * 2
    assert [entry.detail["disk"] for machine in (ams, fra) for entry in lab.log(machine, "image_write", mark)] == [
        "/dev/sdb",
        "/dev/sda",
    ]
    drive = ams.config_drive()
    assert (drive["meta_data"]["uuid"], drive["meta_data"]["hostname"]) == (
        running[0]["metadata"]["uid"],
        f"node-{ams.name}",
    )
    assert drive["network_data"]["links"][0]["ethernet_mac_address"] == ams.boot_mac
    assert "marker-user-data" in drive["user_data"]
    node = lab.ironics["ams-1"].request("GET", f"nodes/{running[0]['status']['provisioning']['ID']}").json()
    assert node["provision_state"] == "active"

    mark = lab.mark()
    kube.expire_watches()
    metal3.remediate(ams.name)
    metal3.annotate(fra.name, "reboot.metal3.io")
    metal3.wait_for_state(ams.name, "provisioned", poweredOn=False)
    metal3.end_remediation(ams.name)
    metal3.wait(fra.name, lambda it: "reboot.metal3.io" not in it["metadata"]["annotations"])
    for name in both:
        metal3.wait_for_state(name, "provisioned", poweredOn=True)
    assert [happened(machine, "boot") for machine in (ams, fra)] == [["boot"]] * 2

    mark = lab.mark()
    metal3.pause(ams.name)
    metal3.move(fra.name)
    metal3.unpause(ams.name)
    metal3.wait(ams.name, lambda it: STATUS not in it["metadata"]["annotations"])
    moved = metal3.wait(fra.name, lambda it: STATUS not in it["metadata"]["annotations"])
    assert {key: moved["status"][key] for key in ("provisioning", "hardware", "poweredOn")} == {
        key: running[1]["status"][key] for key in ("provisioning", "hardware", "poweredOn")
    }
    host = api.get(f"hosts/?name={fra.name}")["results"][0]
    refused = api.call("POST", "operations/", {"kind": "deprovision", "host": host["id"]}, 409)
    assert (refused["code"], lab.log(since=mark)) == ("owned_by_resource", [])

    for name in both:
        metal3.release(name)
    for name in both:
        metal3.wait_for_state(name, "available", poweredOn=False)
        metal3.unclaim(name)
    assert [happened(machine, "disk_erase", "image_write") for machine in (ams, fra)] == [["disk_erase"], []]
    assert metal3.claimable() == both

    for name in both:
        kube.delete(f"{metal3.hosts}/{name}")
    wait_for(lambda: not kube.get(metal3.hosts)["items"], "the resources to go")
    assert api.get("hosts/")["results"] == []
    assert "finalizers" not in kube.get(f"{metal3.secrets}/{ams.name}-bmc")["metadata"]
    told = (
        "".join(api.replies) + api.installation.output() + str(kube.get(f"/api/v1/namespaces/{kube.namespace}/events"))
    )
    assert ams.bmc_password not in told and "marker-user-data" not in told
