"""Hosts that Ironyard enrolled go to a real baremetal-operator that has never seen them, and it goes on to use them."""

from tests.support.metal3.capm3 import image_spec
from tests.support.metal3.management import add_management_cluster, refused_writes

IRONICS = ["ams-1", "ams-2"]


def test_the_operator_takes_hosts_that_ironyard_enrolled(runbook, operator, fleet, metal3, lab, kube):
    fleet.ironic("ams-1")
    fleet.ironic("ams-2")
    add_management_cluster(kube)
    debian = lab.images["debian-12"]
    here, elsewhere = ({"labels": {"ironyard/ironic": name}} for name in ("ams-1", "ams-2"))
    running = {"online": True, "image": image_spec(debian)}
    moved = runbook.add(running, **elsewhere)
    by_network = runbook.add(running, "redfish", **here)
    runbook.add({"online": True, "externallyProvisioned": True}, installed=True, **here)
    free = runbook.add({}, **here)
    for machine in (moved, by_network):
        metal3.wait_for_state(machine.name, "provisioned", poweredOn=True)
    metal3.wait_for_state(free.name, "available", poweredOn=False)
    runbook.wait_for_ironyard()

    runbook.hand_back()

    mark = lab.mark()
    for machine in (moved, by_network):
        metal3.release(machine.name)
    metal3.provision(free.name, debian)
    operator.wait_for_states({moved: "available", by_network: "available", free: "provisioned"})
    assert [runbook.work_since(mark, each) for each in (moved, by_network)] == [["disk_erase"]] * 2
    assert runbook.work_since(mark, free) == ["image_write"]
    mark = lab.mark()
    metal3.provision(by_network.name, debian)
    operator.wait_for_states({by_network: "provisioned"})
    assert runbook.work_since(mark, by_network) == ["image_write"]

    assert not runbook.surprises, "\n".join(runbook.surprises)
    assert refused_writes(kube) == []
