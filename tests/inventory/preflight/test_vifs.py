import pytest

from inventory.models import Ironic
from inventory.preflight.vifs import always_needs_vif, check_vifs, uses_neutron


@pytest.mark.parametrize(
    ("network", "boot", "api", "refused", "even_with_skip_checks"),
    [
        ("neutron", "redfish-virtual-media", "1.82", True, True),
        ("flat", "redfish-virtual-media", "1.115", True, True),
        ("flat", "redfish-virtual-media", "1.96", False, False),
        ("flat", "ipxe", "1.96", True, False),
    ],
)
def test_a_node_with_no_vif_is_refused_where_its_ironic_needs_one(network, boot, api, refused, even_with_skip_checks):
    node, ironic = {"uuid": "n", "network_interface": network, "boot_interface": boot}, Ironic(api_version=api)

    assert bool(check_vifs(node, [], ironic).error_code) == refused
    assert always_needs_vif(node, ironic) == even_with_skip_checks
    assert not check_vifs(node, ["vif-1"], ironic).error_code


def test_a_node_that_deploys_nothing_today_is_checked_too_since_a_deployment_replaces_its_interface():
    assert uses_neutron({"network_interface": "flat", "deploy_interface": "noop"})
