"""The real baremetal-operator brings up a host of each sort. Ironyard takes them over, and hands them back."""

from inventory.models import Host
from tests.support.metal3.capm3 import image_spec
from tests.support.metal3.management import refused_writes

IRONICS = ["ams-1"]


def test_taking_over_from_the_operator_and_handing_back(runbook, operator, metal3, lab, kube):
    operator.start()
    operator.add_webhooks()
    debian = lab.images["debian-12"]
    running = {"online": True, "image": image_spec(debian)}
    by_media = runbook.add(running)
    by_network = runbook.add(running | {"rootDeviceHints": {"deviceName": "/dev/sdb"}}, "redfish")
    live = runbook.add({"online": True, "image": {"url": lab.images["rescue-live"].url, "format": "live-iso"}})
    external = runbook.add({"online": True, "externallyProvisioned": True}, installed=True)
    free = runbook.add({})
    states = dict.fromkeys((by_media, by_network, live), "provisioned")
    operator.wait_for_states(states | {external: "externally provisioned", free: "available"})
    metal3.patch(by_network.name, {"online": False})
    operator.wait_for_states({by_network: "provisioned"})

    runbook.take_over()
    assert [host.boot_mac for host in Host.objects.filter(protected=True)] == [external.boot_mac]

    mark = lab.mark()
    metal3.release(by_media.name)
    metal3.provision(free.name, debian)
    metal3.wait_for_state(by_media.name, "available", poweredOn=False)
    metal3.wait_for_state(free.name, "provisioned", poweredOn=True)
    runbook.wait_for_ironyard()
    assert [runbook.work_since(mark, each)[-1:] for each in (by_media, free)] == [["disk_erase"], ["image_write"]]

    runbook.hand_back()

    still_the_operators = metal3.get(by_network.name)
    node = lab.ironics["ams-1"].request("GET", f"nodes/{still_the_operators['status']['provisioning']['ID']}").json()
    assert node["instance_uuid"] == still_the_operators["metadata"]["uid"]
    assert not runbook.surprises, "\n".join(runbook.surprises)
    assert refused_writes(kube) == []
