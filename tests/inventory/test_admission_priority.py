"""Admission takes the moves of a failover first, then single requests, and then the items of batches."""

from inventory.models import Operation
from inventory.policy.access import SYSTEM
from inventory.services.batches import batch_requests
from inventory.services.failover import evacuation
from inventory.services.scheduling.admission import admit_queued
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders.by_hand import open_operations, succeed


def queue_in_a_batch(records, ironic, *names):
    hosts = [str(records.host(name, state="provisioned", ironic=ironic).pk) for name in names]
    batch_requests.request_batch(SYSTEM, {"kind": "power", "hosts": hosts, "params": {"action": "reboot"}})
    feed_batches()


def queue_alone(records, ironic, name):
    records.request("power", records.host(name, state="provisioned", ironic=ironic), action="reboot")


def test_a_single_request_takes_the_last_slot_ahead_of_an_older_batch_item(records):
    ironic = records.ironic("a", max_operations=1)
    queue_in_a_batch(records, ironic, "batched", "not-yet-fed")
    queue_alone(records, ironic, "single")

    admit_queued()

    assert open_operations() == {"single": "running", "batched": "queued"}
    succeed("single")
    assert open_operations() == {"batched": "running"}


def test_rule_11_a_failover_is_admitted_first_and_each_priority_oldest_first(records):
    healthy, standby = records.ironic("healthy"), records.ironic("standby")
    dead = records.ironic("dead", status="down", standby=standby.name)
    records.host("stranded", state="provisioned", ironic=dead)
    queue_in_a_batch(records, healthy, "batched-1", "batched-2")
    queue_alone(records, healthy, "single-1")
    queue_alone(records, healthy, "single-2")
    evacuation.open_batch_of(records.request_of("failover", dead))
    feed_batches()

    admit_queued()

    started = Operation.objects.filter(subject_type="host", state="running").order_by("started_at")
    assert [each.subject_name for each in started] == ["stranded", "single-1", "single-2", "batched-1", "batched-2"]
