"""Failovers and moves to a warm standby, on real Ironics."""

import pytest

from deploy.lab.distributions import STOCK_POWER_SYNC
from deploy.lab.plan import IronicPlan
from inventory.models import Drift, Event, Operation, Tombstone, WarmCopy
from inventory.nodes.node_fields import STAMP
from inventory.policy.moves.bulk_switch import was_switched_in_bulk
from inventory.policy.moves.warm_copies import current_copies, is_marked_as_copy
from inventory.services.hosts.snapshots import snapshot_of
from inventory.services.scheduling import switching
from tests.support.builders.by_hand import dispatch, run_steps
from tests.support.proxy import HTML, ironic_error
from tests.support.stepping import poll
from tests.support.waiting import wait_for
from tests.support.warm_standby import keep_warm, wait_for_copies


@pytest.fixture
def standby(fleet, standby_proxy):
    fleet.ironic("ams-2", accepts_hosts=False, max_operations=2, url=standby_proxy.url)
    return standby_proxy


def warm_up(primary):
    keep_warm(primary.name, primary.standby.name)
    wait_for_copies(list(primary.hosts.all()))


def states(fleet, ironic="ams-2"):
    nodes = [node for node in fleet.nodes(ironic) if not is_marked_as_copy(node)]
    return {node["name"]: (node["provision_state"], node["maintenance"]) for node in nodes}


def move_of(host):
    return Operation.objects.get(host=host, kind="rehome")


def writes_to(proxy, host):
    return [call.method for call in proxy.writes() if str(host.node_uuid) in f"{call.path} {call.body}"]


def test_a_warm_failover_takes_one_call_a_host_and_the_returning_ironic_loses_its_nodes(fleet, proxy, standby):
    primary, _ = fleet.pair(fencing="passive")
    running, serviced, outdated = fleet.running(3, media=fleet.lab.images["rescue-live"].url)
    available, enrolled = fleet.host_in("available"), fleet.host_in("enrolled")
    fleet.run("maintenance", serviced, on=True, reason="A fan is being replaced.")
    warm_up(primary)
    before = snapshot_of(running)["node"]
    proxy.meddle = lambda call: (502, HTML)
    fleet.worker.stop()
    fleet.lab.ironics["ams-2"].request("DELETE", f"nodes/{outdated.node_uuid}/maintenance")
    failover, mark = fleet.request("failover", primary), fleet.lab.mark()
    dispatch()
    standby.calls.clear()

    fleet.worker.start()
    failover = fleet.finish(failover)

    assert [step.detail for step in failover.timeline[-2:]] == ["4 switched.", "5 of 5 moved."]
    in_bulk = (running, available, enrolled, serviced)
    assert [writes_to(standby, host) for host in in_bulk] == [["PATCH"]] * 3 + [["PATCH", "PUT"]]
    assert [was_switched_in_bulk(move_of(host)) for host in (*in_bulk, outdated)] == [True] * 4 + [False]
    assert states(fleet) == {
        running.name: ("active", False),
        serviced.name: ("active", True),
        outdated.name: ("active", False),
        available.name: ("available", False),
        enrolled.name: ("manageable", False),
    }
    assert fleet.node(serviced)["maintenance_reason"] == "A fan is being replaced."
    warm, cold = fleet.node(running), fleet.node(outdated)
    assert (warm["driver_info"].keys(), warm["extra"][STAMP].keys()) == (
        cold["driver_info"].keys(),
        cold["extra"][STAMP].keys(),
    )
    for field in ("instance_info", "instance_uuid", "protected", "automated_clean", "boot_interface"):
        assert warm[field] == before[field], field
    logged = Event.objects.filter(object_id__in=[running.pk, move_of(running).pk], time__gte=failover.created_at)
    assert {"operation.started", "host.owner_changed", "operation.succeeded"} <= {each.type for each in logged}

    proxy.meddle = lambda call: None
    wait_for(lambda: fleet.nodes("ams-1") == [], "the stale copies to go")
    assert (fleet.lab.log(since=mark), Drift.objects.count(), WarmCopy.objects.count()) == ([], 0, 0)
    fleet.run("power", running, action="off")
    assert fleet.machine(running).power() == "off"


def test_rule_1_a_standby_that_forces_power_states_leaves_what_changed_during_the_outage(fleet, proxy):
    forcing = fleet.lab.add_ironic(IronicPlan("forcing", "ams", options=STOCK_POWER_SYNC))
    fleet.ironic("forcing", accepts_hosts=False)
    primary, _ = fleet.pair(fencing="passive", standby="forcing")
    stopped, started = fleet.running(2)
    fleet.run("power", started, action="off")
    warm_up(primary)
    proxy.meddle = lambda call: (502, HTML)
    fleet.machine(stopped).set_power("off")
    fleet.machine(started).set_power("on")
    mark = fleet.lab.mark()

    assert fleet.run("failover", primary).timeline[-2].detail == "2 switched."
    forcing.sync_power()

    wait_for(lambda: [fleet.fresh(host).power for host in (stopped, started)] == ["off", "on"], "the power sync")
    assert fleet.lab.log(since=mark) == []
    # This shows that the Ironic does impose a power state, once it has recorded one.
    fleet.machine(started).set_power("off")
    forcing.sync_power()
    wait_for(lambda: fleet.machine(started).power() == "on", "the recorded power state to be forced")


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_rule_3_a_worker_that_dies_between_the_commit_and_the_patch_loses_no_host(
    fleet, proxy, standby, is_cancelled, monkeypatch
):
    primary, _ = fleet.pair(fencing="passive")
    *committed, untouched = sorted(fleet.running(3), key=lambda host: host.name)
    warm_up(primary)
    proxy.meddle = lambda call: (502, HTML)
    fleet.worker.stop()
    failover, commit = fleet.request("failover", primary), switching.switch_owners
    dispatch()
    run_steps(failover, until="switch_copies")

    def commit_and_die(*arguments):
        commit(*arguments)
        raise SystemExit

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(switching, "switch_owners", commit_and_die)
        poll(failover, "switch_copies")
    assert ([fleet.fresh(host).ironic.name for host in committed], states(fleet)) == (["ams-2"] * 2, {})
    power_off = fleet.request("power", committed[0], action="off")
    if is_cancelled:
        fleet.cancel(failover)

    fleet.worker.start()

    fleet.finish(failover, "cancelled" if is_cancelled else "succeeded")
    fleet.finish(power_off)
    moved = committed if is_cancelled else [*committed, untouched]
    assert states(fleet) == {host.name: ("active", False) for host in moved}
    assert {move_of(host).state for host in moved} == {"succeeded"}
    assert fleet.fresh(untouched).ironic.name == ("ams-1" if is_cancelled else "ams-2")
    assert [fleet.machine(host).power() for host in committed] == ["off", "on"]


def test_a_switch_whose_answer_is_lost_or_whose_node_is_locked_is_finished_by_a_workflow(fleet, proxy, standby):
    primary, _ = fleet.pair(fencing="passive")
    lost, locked, later = sorted(fleet.running(3), key=lambda host: host.name)
    warm_up(primary)
    proxy.meddle = lambda call: (502, HTML)
    faults = {lost.node_uuid: "lose_reply", locked.node_uuid: ironic_error(409, "Node is locked by host c1.")}
    faults = {f"/v1/nodes/{uuid}": fault for uuid, fault in faults.items()}
    standby.meddle = lambda call: faults.pop(call.path, None) if call.method == "PATCH" else None
    standby.calls.clear()

    failover = fleet.run("failover", primary)

    assert "the rest move one by one" in failover.timeline[-2].detail
    assert (faults, states(fleet)) == ({}, {host.name: ("active", False) for host in (lost, locked, later)})
    assert [call for call in standby.calls if call.method in ("POST", "DELETE") or call.verb] == []
    assert fleet.log() == []


def test_a_drain_takes_over_the_copies_once_the_standby_has_read_each_bmc(fleet, standby):
    primary, _ = fleet.pair()
    running, unreachable = fleet.running(2)
    available = fleet.host_in("available")
    warm_up(primary)
    fleet.run("migrate", running, target="ams-2", dry_run=True)
    wait_for_copies([running, unreachable, available])
    fleet.machine(unreachable).set_bmc_password("changed on the machine")
    standby.calls.clear()

    drain = fleet.run("drain", primary, ends="failed")

    assert f"Not moved: {unreachable.name}." in drain.error_detail and "could not read the BMC" in drain.error_detail
    assert states(fleet) == {running.name: ("active", False), available.name: ("available", False)}
    assert states(fleet, "ams-1") == {unreachable.name: ("active", False)}
    assert not {"POST", "DELETE"} & {*writes_to(standby, running), *writes_to(standby, available)}
    assert fleet.node(running)["protected"] and not Tombstone.objects.filter(host_id=running.pk, abandoned=True)
    fleet.run("power", running, action="off")
    assert (fleet.machine(running).power(), Drift.objects.count()) == ("off", 0)


def test_a_real_node_takes_the_name_that_another_hosts_copy_has(fleet):
    primary, _ = fleet.pair()
    (copied,) = fleet.running(1)
    namesake = fleet.host_in("enrolled", site="fra", name=copied.name)
    warm_up(primary)

    fleet.run("migrate", namesake, target="ams-2")

    assert states(fleet) == {copied.name: ("manageable", False)}
    assert not current_copies().exists()
