"""A deployment goes through an interface that writes the image, or does not succeed."""

import pytest

from inventory.base.errors import OperationFailed
from inventory.models import Ironic
from tests.support.other_client import change, change_running
from workflows.ironic.instance import deployment_settings

REPLACED = ("custom-agent", "fake", "noop", "anaconda", "bootc", "ramdisk", "out-of-tree")
DEPLOYMENT = {"image": "os", "format": "raw", "checksum": "", "boot_mode": "UEFI", "root_device": {}}


def settings(interface, state, url="http://127.0.0.1/os", offered=("direct",)):
    ironic = Ironic(name="main", drivers={"redfish": {"deploy": [interface, *offered]}})
    node = {"driver": "redfish", "deploy_interface": interface, "provision_state": state, "instance_info": {}}
    return deployment_settings(DEPLOYMENT | {"url": url}, node | {"properties": {}}, ironic)


@pytest.mark.parametrize("interface", REPLACED)
def test_rule_9_an_interface_that_would_not_write_the_image_is_replaced_or_refused(interface):
    assert settings(interface, "available")["deploy_interface"] == "direct"
    assert settings(interface, "active")["instance_info/deploy_interface"] == "direct"
    with pytest.raises(OperationFailed, match="does not offer the direct"):
        settings(interface, "available", offered=())


def test_an_interface_that_writes_the_image_is_kept():
    for interface in ("direct", "autodetect", "ansible"):
        assert settings(interface, "available")["deploy_interface"] == interface
    assert settings("bootc", "available", "oci://127.0.0.1/os")["deploy_interface"] == "bootc"


def test_rule_9_a_custom_agent_node_gets_its_image_whether_it_is_free_or_running(fleet):
    free, (running,) = fleet.host_in("available"), fleet.running(1, protected=False)
    change(fleet, free, deploy_interface="custom-agent")
    change_running(fleet, running, deploy_interface="custom-agent")

    asked = [
        fleet.request(kind, host, image=fleet.image()) for kind, host in [("provision", free), ("rebuild", running)]
    ]

    for operation in asked:
        fleet.finish(operation)
    assert sorted(entry.machine for entry in fleet.log(kind="image_write")) == sorted([free.name, running.name])


def test_rule_9_a_deployment_that_ironic_ran_through_another_interface_fails(fleet, proxy):
    host = fleet.host_in("available")
    proxy.meddle = lambda call: change(fleet, host, deploy_interface="custom-agent") if call.verb == "active" else None

    failed = fleet.run("provision", host, image=fleet.image(), ends="failed")

    assert (failed.error_code, fleet.fresh(host).image_name) == ("deploy_failed", None)
    assert "custom-agent" in failed.error_detail
