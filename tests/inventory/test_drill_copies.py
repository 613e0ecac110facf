"""Drills' copies that the records do not know of, as after a restore from a backup."""

from uuid import uuid4

import pytest
from django.utils import timezone

from inventory.models import Tombstone
from inventory.services.discovery.watched_hosts import WholeNode, watch_new_nodes


@pytest.mark.parametrize(
    ("node_change", "stamp_change", "is_ours"),
    [
        ({}, {}, True),
        ({"name": "renamed"}, {}, False),
        ({"maintenance": False}, {}, False),
        ({}, {"epoch": 1}, False),
        ({}, {"host": "11111111-1111-1111-1111-111111111111"}, False),
        ({}, {"host": ["nonsense"]}, False),
    ],
)
def test_rule_5_only_a_drills_copy_of_our_own_host_becomes_due_for_deletion(
    records, node_change, stamp_change, is_ours
):
    host = records.host(state="provisioned", ironic=records.ironic("ams-1"))
    standby, uuid = records.ironic("ams-2"), str(uuid4())
    node = {
        "uuid": uuid,
        "name": f"drill-{uuid}",
        "provision_state": "active",
        "maintenance": True,
        "driver": "redfish",
        "driver_info": host.bmc.driver_info("u", "******", True),
        "extra": {"ironyard": {"host": str(host.pk), "epoch": 0} | stamp_change},
    } | node_change

    findings = watch_new_nodes(standby, [WholeNode(node)], {uuid: node}, timezone.now())

    assert Tombstone.objects.filter(node_uuid=uuid, abandoned=True).exists() == is_ours
    assert [finding.kind for finding in findings.values()] == ([] if is_ours else ["duplicate"])
