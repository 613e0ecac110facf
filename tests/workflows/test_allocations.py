"""An allocation's life, with a real Ironic and the worker."""

from django.utils import timezone

from inventory.models import Allocation
from inventory.policy.access import SYSTEM
from inventory.services.capacity.allocations import create_allocation
from tests.support.waiting import wait_for


def test_rule_1_a_host_is_reserved_by_its_inspected_gpus_and_expiry_leaves_it_alone(fleet):
    # The lab's IPMI machines have two GPUs, beside the video chip of their BMC.
    host = fleet.host_in("available", ipmi=True)
    fleet.run("inspect", host, method="agent")
    create_allocation(SYSTEM, {"name": "ml", "selector": "gpus=2", "count": 1})
    assert fleet.fresh(host).allocation.name == "ml"
    operations = host.operations.count()

    Allocation.objects.update(expires=timezone.now())
    wait_for(lambda: fleet.fresh(host).allocation is None, "the worker to expire the allocation")

    assert (host.operations.count(), fleet.node(host)["provision_state"]) == (operations, "available")
