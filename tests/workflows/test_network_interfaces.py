"""An Ironic whose nodes are on the `flat` network interface by default, with a stand-in for its Neutron."""

from deploy.lab.plan import IronicPlan
from inventory.policy.access import SYSTEM
from inventory.services.ironics import ironic_records
from tests.support.neutron import VIF, neutron  # noqa: F401
from tests.support.waiting import wait_for


def test_rule_10_what_cannot_work_on_a_flat_network_is_refused_until_it_has_a_vif_or_another_interface(
    neutron,  # noqa: F811
    fleet,
):
    real = fleet.lab.add_ironic(IronicPlan("cloud", "ams", options=neutron.ironic_options))
    fleet.ironic("cloud")
    fleet.ironic("ams-1", accepts_hosts=False)
    tenant, other = fleet.running(2, protected=False, ironic="cloud")
    image = fleet.image()

    for skip_checks, step in ((False, "check_deployment"), (True, "prepare")):
        refused = fleet.run("rebuild", tenant, image=image, skip_checks=skip_checks, ends="failed")
        assert fleet.log() == []
        assert (refused.error_code, refused.steps.get(state="failed").name) == ("no_vif", step)
    neutron.has_network = False
    assert fleet.run("deprovision", tenant, ends="failed").error_code == "network_invalid"
    assert (fleet.fresh(tenant).state, fleet.log()) == ("provisioned", [])

    neutron.has_network = True
    wait_for(lambda: real.request("POST", f"nodes/{tenant.node_uuid}/vifs", {"id": VIF}).ok)
    fleet.run("rebuild", tenant, image=image)
    assert neutron.port["binding:host_id"] == str(tenant.node_uuid)
    assert VIF in fleet.run("deprovision", tenant, erase=False).steps.get(name="prepare").detail
    assert real.request("GET", f"nodes/{tenant.node_uuid}/vifs").json() == {"vifs": []}

    mark = fleet.lab.mark()
    assert "flat network interface" in fleet.run("migrate", other, target="ams-1", ends="failed").error_detail
    ironic_records.edit_ironic(SYSTEM, "ams-1", {"network_interface": "noop"})
    fleet.run("migrate", other, target="ams-1")
    assert (fleet.node(other)["network_interface"], fleet.lab.log(since=mark)) == ("noop", [])

    adopted = fleet.host()
    fleet.run("adopt", adopted, ironic="cloud", protect=False)
    assert fleet.node(adopted)["network_interface"] == "flat"
    ironic_records.edit_ironic(SYSTEM, "cloud", {"network_interface": "noop"})
    new = fleet.host()
    for operation in [
        fleet.request("enroll", new, ironic="cloud"),
        fleet.request("provision", tenant, image=image),
        fleet.request("rebuild", adopted, image=image),
    ]:
        fleet.finish(operation)
    nodes = [fleet.node(host) for host in (new, tenant, adopted)]
    assert [(node["network_interface"], node["maintenance"]) for node in nodes] == [("noop", False)] * 3
