"""Which hosts a failover switches in bulk, and what it records of them."""

import json

import pytest

from inventory.base.errors import OperationOver
from inventory.models import Drift, Host, Ironic, Operation, Tombstone, WarmCopy
from inventory.policy.access import SYSTEM
from inventory.policy.moves.bulk_switch import run_by_their_failover
from inventory.policy.moves.portability import ESSENTIAL_INTERFACES
from inventory.services.batches.batch_requests import cancel_batch, pause_batch
from inventory.services.failover import evacuation
from inventory.services.hosts.host_records import edit_host
from inventory.services.hosts.snapshots import store_snapshot
from inventory.services.operations.cancel import cancel_operation
from inventory.services.scheduling import switching
from tests.support.builders.by_hand import dispatch, fresh, open_operations, run_steps
from tests.support.builders.warm import copy_node, copy_row
from tests.support.proxy import Proxy, ironic_error
from tests.support.stepping import begin, poll
from workflows.activities.polling import poll_step
from workflows.ironic.boot_capabilities import corrections
from workflows.steps.warm_copies import can_take_over

DRIVERS = {"redfish": {kind: ["fake"] for kind in ESSENTIAL_INTERFACES}}
NODE = {f"{kind}_interface": "fake" for kind in ESSENTIAL_INTERFACES} | {"driver": "redfish"}
NODE |= {field: {} for field in ("driver_info", "instance_info", "properties", "extra")}


class Outage:
    """`main` has the hosts a, b and c, each with a current copy on `standby`."""

    def __init__(self, records):
        self.records, self.standby = records, records.ironic("standby", drivers=DRIVERS)
        self.main = records.ironic("main", drivers=DRIVERS, standby="standby", standby_mode="warm")
        self.hosts, self.nodes = [records.host(name, state="provisioned", ironic=self.main) for name in "abc"], {}
        for host in self.hosts:
            host.node_state, host.observed_generation = "active", host.generation
            store_snapshot(host, {"node": NODE})
            host.save()
            self.nodes[str(host.node_uuid)] = copy_node(copy_row(host), conductor_group="row-a")

    def fail_over(self):
        self.failover = self.records.request_of("failover", self.main)
        dispatch()
        run_steps(self.failover, until="switch_copies")
        self.batch = evacuation.open_batch_of(self.failover)

    def switch(self):
        """Return the names of the hosts that were switched, and how many were considered."""
        ids = [host.pk for host in self.hosts]
        switches, considered = switching.switch_owners(self.failover, self.batch, ids, self.nodes)
        return "".join(sorted(each.host.name for each in switches)), considered


@pytest.fixture
def outage(records):
    return Outage(records)


def without_workflows():
    return Operation.objects.filter(run_by_their_failover()).count()


def test_one_commit_gives_each_host_its_owner_its_tombstone_and_its_move(outage, admin_client):
    host = outage.hosts[0]
    epoch = host.warm_copy.epoch
    outage.fail_over()
    dispatch()
    assert open_operations() == {}, "the batch leaves the hosts to the step"

    assert outage.switch() == ("abc", 3)

    moved = fresh(host)
    assert (moved.ironic, moved.epoch, moved.conductor_group) == (outage.standby, epoch, "row-a")
    assert (moved.operation.committed, moved.operation.item.batch) == (True, outage.batch)
    tombstones = Tombstone.objects.filter(host_id=host.pk).values_list("ironic", "epoch", "abandoned")
    assert (list(tombstones), WarmCopy.objects.count()) == ([(outage.main.pk, host.epoch, False)], 0)
    assert "switched it in bulk" in admin_client.get(f"/operations/{moved.operation_id}/").text
    assert outage.switch() == ("", 3)


@pytest.mark.parametrize("how", ["handed over", "the step ends"])
def test_rule_7_a_move_that_its_failover_leaves_open_gets_a_workflow(outage, how):
    outage.fail_over()
    outage.switch()
    assert without_workflows() == 3

    if how == "handed over":
        switching.hand_over_moves(outage.failover)
    else:
        run_steps(outage.failover, until="move_hosts")

    assert (without_workflows(), open_operations()) == (0, dict.fromkeys("abc", "running"))


def _third_ironic_has_it(outage, host):
    third = outage.records.ironic("third")
    Drift.objects.create(ironic=third, node_uuid=host.node_uuid, kind="duplicate", host=host, detail="Two nodes.")


SPOILERS = {
    "edited": lambda outage, host: edit_host(SYSTEM, host.pk, {"bmc_address": "redfish://127.0.0.1/other"}),
    "gone": lambda outage, host: outage.nodes.pop(str(host.node_uuid)),
    "has a power state": lambda outage, host: outage.nodes[str(host.node_uuid)].update(power_state="power on"),
    "interrupted": lambda outage, host: Host.objects.filter(pk=host.pk).update(error_code="interrupted"),
    "in a third Ironic": _third_ironic_has_it,
    "requested": lambda outage, host: outage.records.request("power", host, action="reboot"),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_rule_2_a_host_that_cannot_be_switched_is_left_to_a_move_of_its_own(outage, spoiler):
    outage.fail_over()
    SPOILERS[spoiler](outage, host := outage.hosts[1])

    assert outage.switch() == ("ac", 3)

    run_steps(outage.failover, until="move_hosts")
    dispatch()
    move = fresh(host).operation
    assert (fresh(host).ironic, move.kind, move.timeline[0].name) == (outage.main, "rehome", "preflight")


def test_a_group_takes_no_more_than_the_free_slots(outage):
    Ironic.objects.filter(pk=outage.standby.pk).update(max_operations=2)
    outage.fail_over()

    assert [outage.switch(), outage.switch()] == [("ab", 2), ("", 0)]


def test_no_group_is_committed_once_the_batch_is_paused_or_anything_is_cancelled(outage):
    outage.fail_over()
    pause_batch(SYSTEM, outage.batch.pk)
    assert outage.switch() == ("", 0)
    cancel_batch(SYSTEM, outage.batch.pk)
    with pytest.raises(switching.CannotSwitch):
        outage.switch()
    cancel_operation(SYSTEM, outage.failover.pk)
    with pytest.raises(OperationOver):
        outage.switch()
    assert outage.main.hosts.count() == 3


def test_no_host_is_given_to_a_standby_that_has_stopped_answering(outage):
    outage.fail_over()
    Ironic.objects.filter(pk=outage.standby.pk).update(status="down")

    with pytest.raises(switching.CannotSwitch, match="Waiting for standby"):
        outage.switch()


def test_rule_2_under_the_bmc_fence_no_host_is_switched_in_bulk(outage):
    outage.fail_over()
    evacuation.require_bmc_fences(outage.failover)

    assert poll(outage.failover, "switch_copies")

    assert (outage.main.hosts.count(), "fenced at its BMC" in outage.failover.timeline[-2].detail) == (3, True)


def test_rule_1_a_node_that_has_not_read_its_bmc_is_not_given_the_mode_of_the_next_deployment(outage):
    host = edit_host(SYSTEM, outage.hosts[0].pk, {"boot_mode": "legacy"})
    node = NODE | {"provision_state": "active", "properties": {"capabilities": "boot_mode:uefi"}}

    assert corrections(host, node | {"power_state": None}) == {}
    assert corrections(host, node | {"power_state": "power on"})


def test_a_host_whose_secrets_cannot_be_read_is_passed_over_before_the_commit(outage):
    outage.fail_over()
    Host.objects.filter(name="b").update(bmc_password_sealed="under a lost key")

    assert outage.switch() == ("ac", 3)


@pytest.fixture
def standby(transactional_db, outage):
    """It lists the copies, after the errors in `listings`, and refuses every write."""
    server = Proxy(upstream=None)
    server.listings = []
    listing = 200, json.dumps({"nodes": list(outage.nodes.values())}).encode()

    def answer(call):
        if call.method != "GET":
            return ironic_error(403, "Not allowed.")
        return server.listings.pop() if server.listings else listing

    server.meddle = answer
    Ironic.objects.filter(pk=outage.standby.pk).update(url=server.url, max_operations=1)
    WarmCopy.objects.all().delete()
    for host in outage.hosts:
        copy_row(fresh(host))
    yield server
    server.close()


def test_the_switch_outlasts_a_failed_listing_and_stops_once_two_writes_in_a_row_have_failed(outage, standby):
    standby.listings = [ironic_error(500, "Deadlock."), ironic_error(503, "No free conductor workers available")]
    outage.fail_over()
    attempt = begin(outage.failover, "switch_copies")

    for _ in range(20):
        if not poll_step(attempt):
            break
        # Each move that is handed over frees its slot by waiting for a person.
        Operation.objects.filter(kind="rehome").update(state="waiting")

    assert outage.failover.steps.get(name="switch_copies").detail.startswith("0 switched, and the rest move one by one")
    assert [fresh(host).ironic.name for host in outage.hosts] == ["standby", "standby", "main"]


@pytest.mark.parametrize(("interface", "taken"), [("redfish", True), ("noop", False), ("fake", False)])
def test_rule_9_a_move_takes_over_no_copy_that_could_not_check_its_bmc(outage, interface, taken):
    host = outage.hosts[0]
    node = outage.nodes[str(host.node_uuid)] | {"management_interface": interface}

    assert can_take_over(host.warm_copy, node) is taken
