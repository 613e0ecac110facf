"""Which network data a BareMetalHost's machine gets when its host has interfaces."""

import json

import pytest

from inventory.machine.network_data import static_ips
from inventory.models import Operation
from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import set_interfaces
from tests.support.builders.inspected import MAC, network_data
from tests.support.builders.networked import nic
from tests.support.metal3.controllers import IMAGE
from tests.support.metal3.resources import host_in


@pytest.mark.parametrize(("spec", "ip"), [({}, "192.0.2.9"), ({"networkData": {"name": "net"}}, "192.0.2.7")])
def test_a_resources_own_network_data_takes_precedence(one, spec, ip):
    set_interfaces(SYSTEM, host_in("available").pk, nic("192.0.2.9/24", mac=MAC))
    one.secret("net", networkData=json.dumps(network_data()))

    one.make(spec | {"image": IMAGE})
    one.settle()

    drive = Operation.objects.get(kind="provision").secret_params["deployment"]["config_drive"]
    assert static_ips(drive["network_data"]) == {ip}
