"""A host's address from a network, through a deployment and an erasure on a real Ironic."""

from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import set_interfaces
from tests.support.builders.networked import holders, network, nic


def test_a_machine_gets_its_address_on_its_config_drive_and_returns_it_when_it_is_erased(fleet):
    host = fleet.host_in("available")
    network(site=host.site.name, gateway="192.0.2.1")
    set_interfaces(SYSTEM, host.pk, nic("prod"))

    fleet.run("provision", host, image=fleet.image())

    data = fleet.machine(host).config_drive()["network_data"]
    assert (data["links"][0]["ethernet_mac_address"], data["networks"][0]["ip_address"]) == (host.boot_mac, "192.0.2.2")
    assert holders() == {"192.0.2.2": host.name}
    fleet.run("deprovision", host)
    assert holders() == {}
