"""An Ironic may put a node that names no conductor group into its `default_conductor_group`."""

from deploy.lab.plan import IronicPlan
from inventory.models import Host
from tests.support.waiting import wait_for


def test_a_host_with_no_group_takes_the_ironics_default_and_an_edit_leaves_it_there(fleet):
    options = {"DEFAULT": {"default_conductor_group": "row-a"}, "conductor": {"conductor_group": "row-a"}}
    fleet.lab.add_ironic(IronicPlan("rows", "ams", options=options))
    fleet.ironic("rows")
    enrolled, adopted = fleet.host(), fleet.host()
    fleet.machine(adopted).install()

    for operation in [fleet.request("enroll", enrolled), fleet.request("adopt", adopted)]:
        fleet.finish(operation, timeout=30)

    for host in (enrolled, adopted):
        assert (fleet.fresh(host).conductor_group, fleet.node(host)["conductor_group"]) == ("row-a", "row-a")
    # An earlier release kept no group.
    Host.objects.filter(pk=enrolled.pk).update(conductor_group="")
    wait_for(lambda: fleet.fresh(enrolled).conductor_group == "row-a")
    fleet.edit(enrolled, name="renamed")
    wait_for(lambda: fleet.node(enrolled)["name"] == "renamed")
    assert fleet.node(enrolled)["conductor_group"] == "row-a"
