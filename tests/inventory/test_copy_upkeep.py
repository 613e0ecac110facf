"""Which warm copies are built, kept and dropped, by the records alone."""

import uuid
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from inventory.models import CopyState, Host, Ironic, Operation, Tombstone, WarmCopy
from inventory.policy.access import SYSTEM
from inventory.policy.moves.copy_obstacles import NO_BMC, adoption_driver
from inventory.policy.moves.warm_copies import current_copies
from inventory.services.failover import copy_upkeep
from inventory.services.hosts import host_records, ownership
from inventory.services.hosts.snapshots import store_snapshot
from inventory.services.hosts.warm_copies import drop_copies
from tests.support.builders.copied_hosts import DRIVERS, NODE, WITHOUT_NOOP, host_to_copy


@pytest.fixture
def standby(records):
    return records.ironic("b", drivers=DRIVERS)


@pytest.fixture
def host(records, standby):
    return host_to_copy(records, records.ironic("a", drivers=DRIVERS, standby="b", standby_mode="warm"))


@pytest.fixture
def copy(standby, host):
    copy = copy_upkeep.begin_build(standby, host.pk).copy
    copy_upkeep.record_built(copy, {"conductor": "one"})
    assert list(current_copies()) == [copy]
    return copy


def tidy(standby):
    copy_upkeep.drop_unwanted(standby)
    copy_upkeep.drop_outdated(standby, 10)
    return copy_upkeep.hosts_due(standby, 10)


def tombstones(standby):
    return list(standby.tombstones.values_list("node_uuid", "epoch", "abandoned"))


def edit_ironic(name, **fields):
    return lambda host: Ironic.objects.filter(name=name).update(**fields)


def edit_host(**fields):
    return lambda host: Host.objects.filter(pk=host.pk).update(**fields)


def release(host):
    ownership.release(host)
    host.save()


CHANGES = {
    "mode": edit_ironic("a", standby_mode="cold"),
    "no standby": edit_ironic("a", standby=None),
    "standby's URL": edit_ironic("b", url="http://127.0.0.1/elsewhere"),
    "standby's network": edit_ironic("b", network_interface="noop"),
    "name": edit_host(name="other"),
    "state": edit_host(state="available", node_state="available"),
    "group": edit_host(conductor_group="row-a"),
    "epoch": edit_host(epoch=9),
    "node": edit_host(node_uuid=uuid.UUID(int=1)),
    "unmanaged": edit_host(managed=False),
    "snapshot": lambda host: store_snapshot(host, {"node": NODE | {"description": "new"}}),
    "released": release,
    "forgotten": lambda host: ownership.forget(SYSTEM, host),
    "seen changed": lambda host: WarmCopy.objects.update(state=CopyState.OUTDATED),
    "cut short": lambda host: WarmCopy.objects.update(state=CopyState.BUILDING),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_copy_is_given_up_after_a_change(standby, host, copy, change):
    CHANGES[change](host)

    assert not current_copies().exists()
    tidy(standby)
    assert (WarmCopy.objects.count(), tombstones(standby)) == (0, [(copy.node_uuid, copy.epoch, True)])


def test_a_copy_moves_to_a_new_standby(records, standby, host, copy):
    other = records.ironic("c", drivers=DRIVERS)
    Ironic.objects.filter(name="a").update(standby=other)

    assert copy_upkeep.standbys_to_keep() == {standby.pk, other.pk}
    assert (tidy(standby), tidy(other), copy_upkeep.standbys_to_keep()) == ([], [host.pk], {other.pk})


def test_a_copy_outlives_a_new_password_and_a_round_with_nothing_to_do_writes_nothing(standby, host, copy):
    edited = host_records.edit_host(SYSTEM, host.pk, {"bmc_password": "another-password"})
    assert not current_copies().exists()

    with CaptureQueriesContext(connection) as queries:
        assert tidy(standby) == []

    ownership.record_observed_generation(edited)
    assert list(current_copies()) == [copy]
    assert [query for query in queries if query["sql"].startswith(("INSERT", "UPDATE", "DELETE"))] == []


def test_rule_2_a_new_copy_waits_for_the_old_node_to_go_and_has_a_new_epoch(standby, host, copy):
    drop_copies(WarmCopy.objects.all())
    assert (tidy(standby), copy_upkeep.begin_build(standby, host.pk)) == ([], None)

    ownership.clear_tombstone(Tombstone.objects.get())

    second = copy_upkeep.begin_build(standby, host.pk).copy
    assert host.epoch < copy.epoch < second.epoch == Host.objects.get().last_epoch
    # The first builder's late outcome is not taken for the second's.
    copy_upkeep.record_built(copy, {})
    copy_upkeep.record_failure(copy, "Late.")
    assert WarmCopy.objects.get().state == CopyState.BUILDING


def test_rule_5_a_copy_that_has_become_the_hosts_node_gets_no_tombstone(standby, host, copy):
    ownership.transfer(host, standby, copy.epoch, "")
    host.save()

    tidy(standby)

    assert (WarmCopy.objects.count(), tombstones(standby)) == (0, [])


def test_a_host_with_an_operation_keeps_its_copy_and_gets_no_new_one(records, standby, host, copy):
    operation = records.request("power", host, action="reboot")
    Host.objects.update(operation=operation, node_state="deploying")
    assert (tidy(standby), WarmCopy.objects.count()) == ([], 1)

    WarmCopy.objects.all().delete()

    assert (tidy(standby), copy_upkeep.begin_build(standby, host.pk)) == ([], None)


def test_each_failure_doubles_the_pause_and_a_change_of_the_host_ends_it(standby, host):
    pauses = []
    for _ in range(3):
        WarmCopy.objects.update(retry_at=timezone.now())
        copy_upkeep.record_failure(copy_upkeep.begin_build(standby, host.pk).copy, "Refused.")
        Tombstone.objects.update(cleared_at=timezone.now())
        pauses.append(round((WarmCopy.objects.get().retry_at - timezone.now()) / timedelta(seconds=30)))
    assert (pauses, tidy(standby), len(tombstones(standby))) == ([1, 2, 4], [], 3)

    Host.objects.update(name="other")

    assert (tidy(standby), len(tombstones(standby))) == ([host.pk], 3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (edit_host(state="new"), "not enrolled"),
        (edit_host(bmc_password_sealed="", node_has_password=True), "lacks its BMC password"),
        (edit_ironic("b", drivers=WITHOUT_NOOP), "Enable the noop management interface"),
        (edit_ironic("b", drivers={}), "does not offer the redfish driver"),
    ],
)
def test_an_obstacle_is_recorded_and_uses_no_epoch(standby, host, change, words):
    change(host)

    assert copy_upkeep.begin_build(standby, host.pk) is None

    assert words in WarmCopy.objects.get(state=CopyState.FAILED).problem
    assert (Host.objects.get().last_epoch, tidy(standby), tombstones(standby)) == (host.last_epoch, [], [])


def test_a_driver_with_no_noop_management_is_adopted_under_one_that_has_it(records):
    manual = {"boot": ["ipxe"], "power": ["fake"], "management": ["noop"]}
    standby = records.ironic("b", drivers=WITHOUT_NOOP | {"manual-management": manual})

    assert adoption_driver(NODE, standby, "") == NO_BMC
    assert adoption_driver(NODE, standby, "row-a") is None
    assert adoption_driver(NODE | {"boot_interface": "redfish-virtual-media"}, standby, "") == {}


@pytest.mark.parametrize("kind", ["failover", "drain"])
def test_rule_11_copies_give_way_while_hosts_are_moved(records, standby, host, kind):
    unrelated, operation = records.ironic("c"), records.request_of(kind, host.ironic)
    assert not copy_upkeep.must_give_way(standby)

    Operation.objects.filter(pk=operation.pk).update(state="running")

    assert (copy_upkeep.must_give_way(standby), copy_upkeep.must_give_way(unrelated)) == (True, False)
