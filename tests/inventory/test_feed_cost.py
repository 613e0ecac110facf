"""The rows that a pass of the dispatcher reads do not grow with the batch, the fleet or the history."""

from collections import Counter
from contextlib import contextmanager

import pytest
from django.utils import timezone

from inventory.base.sql import run_sql
from inventory.models import Batch, Host, Ironic, Operation, RolloutHost
from inventory.policy.access import SYSTEM
from inventory.services.batches.batch_queries import count_items
from inventory.services.batches.batch_requests import item_for, open_batch
from inventory.services.scheduling import batch_feed
from inventory.services.scheduling.admission import admit_queued
from inventory.services.scheduling.survey import survey, watched_operations
from tests.support.builders.by_hand import dispatch, fail, fresh, open_operation, open_operations, run_steps, succeed
from tests.support.builders.waves import wave_of

MANY = 2000
# Index entries count too, so a count that needs no table is no cheaper.
ROWS_READ = """
    SELECT coalesce(indrelid, oid)::regclass::text, sum(pg_stat_get_xact_tuples_returned(oid))::int
    FROM pg_class LEFT JOIN pg_index ON indexrelid = oid
    WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i') GROUP BY 1
"""


@contextmanager
def reading_few_rows():
    before = Counter(dict(run_sql(ROWS_READ)))
    yield
    read = Counter(dict(run_sql(ROWS_READ))) - before
    assert read["inventory_operation"], "PostgreSQL counted nothing."
    assert {table: rows for table, rows in read.items() if rows > MANY / 4} == {}


def fleet_with_history(ironic, count=MANY):
    hosts = Host.objects.bulk_create(
        Host(name=f"h{number:04}", site=ironic.site, ironic=ironic, state="provisioned") for number in range(count)
    )
    ended = {"kind": "power", "state": "succeeded", "expires_at": timezone.now(), "finished_at": timezone.now()}
    Operation.objects.bulk_create(Operation(host=host, ironic=ironic, **ended) for host in hosts)
    return hosts


def batch_of(hosts, kind, params, **fields):
    batch = Batch(kind=kind, params=params, actor="ann", **fields)
    open_batch(SYSTEM, batch, [item_for(host) for host in hosts])
    run_sql("ANALYZE inventory_host, inventory_operation, inventory_batchitem, inventory_rollouthost")
    return batch


def maintenance_of(hosts, concurrency):
    return batch_of(hosts, "maintenance", {"on": True}, concurrency=concurrency)


def one_pass():
    survey()
    watched_operations()
    batch_feed.feed_batches()
    admit_queued()


@pytest.mark.slow
def test_the_next_host_of_a_large_batch_starts_without_reading_the_others(records):
    batch = maintenance_of(fleet_with_history(records.ironic("ams-1")), concurrency=2)
    dispatch()
    fail("h0000")
    run_steps(open_operation("h0001"))

    with reading_few_rows():
        one_pass()

    assert open_operations() == {"h0002": "running", "h0003": "running"}
    assert fresh(batch).counts == count_items(batch)


@pytest.mark.slow
def test_routing_a_host_does_not_count_the_hosts_of_other_sites(records):
    fleet_with_history(records.ironic("fra-1", "fra"))
    records.ironic("ams-1")
    records.ironic("ams-2")
    batch_of([records.host("new")], "enroll", {}, concurrency=1)

    with reading_few_rows():
        one_pass()

    assert open_operations() == {"new": "running"}


def test_a_batch_with_room_for_many_leaves_slots_for_the_next(records, monkeypatch):
    monkeypatch.setattr(batch_feed, "MOST_STARTS_A_PASS", 2)
    hosts = fleet_with_history(records.ironic("ams-1"), 6)
    Ironic.objects.update(max_operations=4)
    maintenance_of(hosts[:4], concurrency=10)
    maintenance_of(hosts[4:], concurrency=10)

    dispatch()
    assert set(open_operations()) == {"h0000", "h0001", "h0004", "h0005"}
    succeed("h0004", "h0005")
    assert set(open_operations()) == {"h0000", "h0001", "h0002", "h0003"}


@pytest.mark.slow
def test_the_feed_reads_only_the_drained_hosts_of_a_large_wave(records):
    hosts = fleet_with_history(records.ironic("ams-1"))
    wave = wave_of(hosts[:1], "maintenance", {"on": True}, max_unavailable=2)
    RolloutHost.objects.bulk_create(
        RolloutHost(rollout=wave.rollout, wave=wave, host=host, subject_id=host.pk) for host in hosts[1:]
    )
    Batch.objects.all().delete()
    batch_of(hosts, "maintenance", {"on": True}, concurrency=2, wave=wave)
    wave.hosts.filter(host=hosts[-1]).update(stage="operating", state="running")

    with reading_few_rows():
        one_pass()

    assert open_operations() == {hosts[-1].name: "running"}


def test_only_a_single_request_is_urgent_and_a_pass_that_it_cuts_short_starts_one_host(records):
    single, *others = fleet_with_history(records.ironic("ams-1"), 4)
    maintenance_of(others, concurrency=10)
    request = records.request("maintenance", single, on=True)

    batch_feed.feed_routine_batches(may_go_on=lambda: False)

    assert set(open_operations()) == {"h0000", "h0001"}
    assert [each.id for each in watched_operations(urgent_seconds=600) if each.urgent] == [request.pk]
    assert not any(each.urgent for each in watched_operations(urgent_seconds=0))
