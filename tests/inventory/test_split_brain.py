"""What a listing of the new owner says about a fence. tests/workflows/test_split_brain.py has two real Ironics."""

import uuid
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from console.queries.split_brain import split_brains
from inventory.models import Host, Operation, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from inventory.services.observing.observations import begin_listing, record_listing
from inventory.services.observing.split_brain import PowerWatch
from inventory.services.operations.finish import close
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.operations.operation_requests import request_operation


class NewOwner:
    def __init__(self, records):
        old, self.ironic = records.ironic("ams-1"), records.ironic("ams-2")
        host = host_records.create_host(SYSTEM, {"name": "web", "site": "ams"})
        self.node_uuid, self.watch = uuid.uuid4(), PowerWatch()
        Host.objects.update(ironic=self.ironic, node_uuid=self.node_uuid, state="provisioned", power="on", epoch=2)
        Tombstone.objects.create(ironic=old, node_uuid=self.node_uuid, host_id=host.pk, host_name="web", epoch=1)
        assert self.reports() == []

    def reports(self, power="on", switched_at="noon"):
        """Record a listing, and return the kinds of the host's problems."""
        listing = begin_listing(self.ironic)
        self.watch.begin(listing)
        node = {"uuid": str(self.node_uuid), "provision_state": "active", "power_state": f"power {power}"}
        node |= {"maintenance": False, "driver_internal_info": {"last_power_state_change": switched_at}}
        listing.nodes = {node["uuid"]: node}
        self.watch.record(listing)
        record_listing(listing)
        assert Host.objects.get().power == power
        return [problem["kind"] for problem in Host.objects.get().health_problems]


@pytest.fixture
def owner(records):
    return NewOwner(records)


@pytest.mark.parametrize("sign", [{"power": "off"}, {"switched_at": "later"}])
def test_rule_2_power_that_changes_unasked_is_raised_until_the_old_node_is_fenced(owner, sign):
    assert owner.reports(**sign) == owner.reports(**sign) == ["split_brain"]
    (concern,) = split_brains(SYSTEM)
    assert concern.title.startswith("ams-1 may still be running") and [link.words for link in concern.hosts] == ["web"]

    Tombstone.objects.update(fenced_at=timezone.now())

    assert (owner.reports(**sign), list(split_brains(SYSTEM))) == ([], [])


def test_a_power_change_that_an_operation_made_is_no_sign(owner):
    Host.objects.update(bmc_address="redfish://127.0.0.1/h")
    request_operation(SYSTEM, {"kind": "power", "host": str(Host.objects.get().pk), "params": {"action": "off"}})
    operation, host = locked_operation(Operation.objects.get().pk)
    host.power = "off"
    close(SYSTEM, operation, host, "succeeded", "", "")

    assert owner.reports("off", "later") == owner.reports("off", "later") == []


@pytest.mark.parametrize("harmless", ["fenced_at", "cleared_at"])
def test_power_may_change_once_the_old_node_is_accounted_for(owner, harmless):
    Tombstone.objects.update(**{harmless: timezone.now()})
    assert owner.reports("off", "later") == []


def test_rule_7_the_suspicion_ends_after_a_quiet_hour(owner):
    assert owner.reports("off") == ["split_brain"]
    Host.objects.update(split_brain_at=F("split_brain_at") - timedelta(minutes=61))
    assert owner.reports("off") == []
