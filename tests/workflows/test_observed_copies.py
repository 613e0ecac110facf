"""What sweeps make of a warm standby's copies. The listings are given by hand."""

from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from inventory.models import CopyState, Drift, Host, Ironic, Tombstone, WarmCopy
from inventory.services.hosts.warm_copies import drop_copies
from tests.support.builders.records import DRIVERS
from tests.support.builders.restored import node_of, restore_now
from tests.support.builders.warm import copy_node, copy_row
from workflows.ironic.client import IronicClient
from workflows.observer import sweep


class Standby:
    """Sweeps an Ironic that holds `nodes`. The first sweep reads whole records, and later ones only if they must."""

    def __init__(self, ironic):
        self.pk, self.nodes, self.asked, self.sweeper = ironic.pk, [], [], sweep.Sweeper()
        self.meanwhile = lambda: None

    def listing(self, fields=None):
        self.asked.append("short" if fields else "whole")
        self.meanwhile()
        return {node["uuid"]: {name: node.get(name) for name in fields or node} for node in self.nodes}

    def sweep(self, times=1):
        for _ in range(times):
            self.sweeper.sweep(Ironic.objects.get(pk=self.pk))


@pytest.fixture
def standby(records, monkeypatch):
    standby = Standby(records.ironic("ams-2"))
    monkeypatch.setattr(IronicClient, "negotiate", lambda self: "1.96")
    monkeypatch.setattr(IronicClient, "drivers", lambda self: DRIVERS)
    monkeypatch.setattr(IronicClient, "conductors", lambda self: [{"hostname": "one", "alive": True}])
    monkeypatch.setattr(IronicClient, "nodes", lambda self, fields=None: standby.listing(fields))
    monkeypatch.setattr(IronicClient, "list_all", lambda self, *arguments, **query: [])
    monkeypatch.setattr(sweep, "polls_per_whole_reading", lambda nodes: 100)
    return standby


@pytest.fixture
def host(records, standby):
    return records.host(state="provisioned", ironic=records.ironic("ams-1", standby="ams-2", standby_mode="warm"))


def assert_nothing_shown():
    assert (Host.objects.count(), list(Drift.objects.all())) == (1, [])


@pytest.mark.parametrize("state", [CopyState.BUILDING, CopyState.BUILT, CopyState.OUTDATED])
def test_a_copy_is_neither_a_host_nor_drift_and_an_unchanged_one_costs_no_write(standby, host, state):
    standby.sweep()
    standby.nodes = [copy_node(copy_row(host, state))]

    with CaptureQueriesContext(connection) as queries:
        standby.sweep()
        standby.sweeper = sweep.Sweeper()
        standby.sweep(2)

    assert standby.asked == ["whole", "short", "whole", "short"]
    assert_nothing_shown()
    assert WarmCopy.objects.get().state == state
    writes = [each["sql"] for each in queries if each["sql"].startswith(("INSERT", "UPDATE", "DELETE"))]
    assert [sql for sql in writes if not sql.startswith('UPDATE "inventory_ironic"')] == []


@pytest.mark.parametrize("sweeps_before", [0, 1])
def test_a_copy_that_is_built_during_a_listing_is_left_alone(standby, host, sweeps_before):
    standby.sweep(sweeps_before)
    standby.meanwhile = lambda: standby.nodes.append(copy_node(copy_row(host), provision_state="available"))

    standby.sweep()

    assert_nothing_shown()
    assert WarmCopy.objects.get().state == CopyState.BUILT and not Tombstone.objects.exists()


@pytest.mark.parametrize(
    ("change", "needs_whole", "cause"),
    [
        (None, False, "is gone"),
        ({"maintenance": False}, False, "out of maintenance"),
        ({"power_state": "power off"}, False, "power state"),
        ({"provision_state": "manageable"}, False, "manageable"),
        ({"conductor": "two"}, True, "another conductor"),
        ({"extra": {}}, True, "another stamp"),
    ],
)
def test_a_copy_that_is_seen_changed_is_out_of_date(standby, host, change, needs_whole, cause):
    standby.nodes = [node := copy_node(copy_row(host))]
    standby.sweep(0 if needs_whole else 1)
    standby.nodes = [node | change] if change else []

    standby.sweep()

    copy = WarmCopy.objects.get()
    assert copy.state == CopyState.OUTDATED and cause in copy.problem
    assert_nothing_shown()


def test_a_dropped_copy_is_not_shown_and_is_due_again_if_it_comes_back(standby, host):
    standby.nodes = [copy_node(copy_row(host))]
    drop_copies(WarmCopy.objects.all())
    standby.sweep(2)
    assert_nothing_shown()

    Tombstone.objects.update(cleared_at=timezone.now())
    standby.sweeper = sweep.Sweeper()
    standby.sweep()
    assert Tombstone.objects.get().cleared_at is None


@pytest.mark.parametrize("during_the_listing", [False, True])
def test_rule_5_a_copy_that_a_move_has_taken_over_is_the_hosts_node(standby, host, during_the_listing):
    copy = copy_row(host)
    standby.nodes = [copy_node(copy)]

    def take_over():
        WarmCopy.objects.all().delete()
        Host.objects.update(ironic=standby.pk, epoch=copy.epoch)

    if during_the_listing:
        take_over, standby.meanwhile = WarmCopy.objects.all().delete, take_over
    take_over()
    standby.sweep()
    standby.nodes = [node_of(host, copy.epoch)]
    standby.sweep()

    assert not Tombstone.objects.exists()
    assert_nothing_shown()
    assert Host.objects.get().power == "on"


@pytest.mark.parametrize("stamp", [{"host": str(uuid4())}, {"host": ["nonsense"]}, {"epoch": "2"}, {"epoch": 2**40}])
def test_rule_5_a_copy_that_is_not_ours_is_never_deleted(standby, host, stamp):
    standby.nodes = [node := copy_node(copy_row(host))]
    node["extra"]["ironyard"] |= stamp
    WarmCopy.objects.all().delete()

    standby.sweep(2)

    assert not Tombstone.objects.exists()
    assert_nothing_shown()


def test_after_a_restore_a_copy_is_given_up_and_is_not_taken_for_a_move(standby, host):
    copy = copy_row(host)
    standby.nodes = [copy_node(copy)]
    restore = restore_now()

    standby.sweep(2)

    assert Tombstone.objects.values_list("host_id", "epoch", "abandoned").get() == (host.pk, copy.epoch, True)
    assert_nothing_shown()
    restore.refresh_from_db()
    assert restore.findings == [] and standby.pk not in restore.uncompared


def test_rule_2_after_a_restore_a_copy_that_has_become_the_node_is_reported_and_kept(standby, host):
    copy = copy_row(host)
    standby.nodes = [node_of(host, copy.epoch)]
    restore_now()

    standby.sweep()

    assert not WarmCopy.objects.exists() and not Tombstone.objects.exists()
    assert Drift.objects.get().newer_node["epoch"] == copy.epoch


def test_after_a_restore_a_later_copy_on_the_old_owner_is_not_the_hosts_node(standby, host):
    standby.nodes = [copy_node(copy_row(host, epoch=7))]
    Host.objects.update(ironic=standby.pk)
    restore_now()

    standby.sweep(2)

    assert Drift.objects.values_list("kind", "newer_node").get() == ("missing", {})
    assert not Host.objects.get().maintenance
