"""Whose claim on a node a BareMetalHost may take over, and what follows from a claim that appears later."""

import uuid

import pytest

from inventory.base.errors import OperationFailed
from inventory.models import Host, ManagementCluster, Resource
from inventory.policy.moves.portability import obstacles
from inventory.services.hosts.adoption import refuse_tenant_of_resource
from inventory.services.observing.observations import begin_listing, record_listing
from tests.support.builders.by_hand import fresh

UID, OTHER = str(uuid.uuid4()), str(uuid.uuid4())


def adopt(node, *, governs=True):
    resource = Resource(management_cluster=ManagementCluster(name="mgmt"), name="a", uid=UID, governs=governs)
    refuse_tenant_of_resource({"name": "a"} | node, Host(managed=False, resource=resource))


@pytest.mark.parametrize(
    "node",
    [
        {"instance_uuid": None},
        {"instance_uuid": UID},
        # The resource has a new UID after it was restored or moved.
        {"instance_uuid": OTHER, "name": "metal3~a"},
        {"instance_uuid": OTHER, "extra": {"ironyard": {"host": OTHER}}},
    ],
)
def test_a_resource_takes_its_node_from_a_baremetal_operator_or_an_ironyard(node):
    adopt(node)


@pytest.mark.parametrize("node", [{}, {"allocation_uuid": OTHER, "name": "metal3~a"}])
def test_rule_5_only_a_person_takes_a_node_from_nova_or_an_allocation(node):
    with pytest.raises(OperationFailed, match="pause the resource"):
        adopt(node | {"instance_uuid": OTHER})
    adopt(node | {"instance_uuid": OTHER}, governs=False)


def observe(host, **node):
    listing = begin_listing(host.ironic)
    listing.nodes = {str(host.node_uuid): {"uuid": str(host.node_uuid)} | node}
    record_listing(listing)
    return fresh(host)


def test_rule_9_an_available_host_that_a_tenant_has_used_is_uncleaned_when_its_node_is_free_again(records):
    host = records.host(state="available", ironic=records.ironic("main"))

    used = observe(host, provision_state="active", instance_uuid=OTHER)
    assert any(OTHER in problem for problem in obstacles(used, {}, records.ironic("standby")))

    free = observe(host, provision_state="available", instance_uuid=None)
    assert (free.uncleaned, free.drift.exists()) == (True, False)
