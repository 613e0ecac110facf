"""Ironic gives out an agent's token once, and on a starved computer that one reply can go astray."""

import psutil

from tests.support.raw_ironic import Node
from tests.support.waiting import wait_for


def test_a_machine_that_reboots_while_its_lookup_waits_is_still_cleaned(lab, machines):
    machine, ironic = machines.take("ams"), lab.ironics["ams-1"]
    machine.hold("boot")
    machine.boot_from_network(ironic.name)  # Ironic overrides the boot device for one boot only.
    node = Node(ironic, machine, boot_interface="ipxe")
    node.move("manage", "manageable")
    node.begin("provide")
    wait_for(lambda: (seen := node.read())["provision_state"] == "clean wait" and not seen["reservation"])
    port = int(ironic.url.rpartition(":")[2])

    def is_being_asked():
        open_now = [each for each in psutil.net_connections("tcp4") if each.status == psutil.CONN_ESTABLISHED]
        return any(each.raddr.port == port for each in open_now)

    with ironic.database():  # Ironic cannot save a token meanwhile.
        machine.release()
        wait_for(is_being_asked, "the agent's lookup")
        machine.set_power("off")
        machine.set_power("on")

    wait_for(lambda: node.read()["provision_state"] == "available", "the cleaning to end")
    assert len(machines.log(machine, "disk_erase")) == 1
