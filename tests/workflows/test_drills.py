"""Drills, on real Ironics. The standby is behind a proxy, which records its calls and can hold a drill up."""

import json

import pytest
from django.db.models import Q
from temporalio.service import RPCError

from inventory.models import Drift, Event, Host, Ironic, Operation, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.failover.drill_results import drill_outcomes, last_drill
from inventory.services.hosts.snapshots import snapshot_of
from inventory.services.ironics import ironic_records
from tests.support.proxy import ironic_error
from tests.support.waiting import wait_for
from workflows.temporal import drill_schedules

LOCKED = ironic_error(409, "Node is locked by host conductor, please retry.")

pytestmark = pytest.mark.timings(max_attempts=20, drill_schedule_poll=0.2)


@pytest.fixture
def standby(fleet, standby_proxy):
    fleet.ironic("ams-2", url=standby_proxy.url, accepts_hosts=False)
    fleet.pair(fencing="passive")
    return standby_proxy


@pytest.fixture
def primary(standby):
    return Ironic.objects.get(name="ams-1")


def copies(fleet):
    return [node for node in fleet.nodes("ams-2") if node["name"].startswith("drill-")]


def held_drill(fleet, standby, primary, count):
    """Start a drill whose copies the standby reports as locked, as it does while a BMC hangs."""
    drilled = []

    def lock_copies(call):
        wanted = call.verb or call.method == "DELETE"
        if call.path == "/v1/nodes" and call.body and call.body["name"].startswith("drill-"):
            drilled.append(call.body["uuid"])
        return LOCKED if wanted and any(each in call.path for each in drilled) else None

    standby.meddle = lock_copies
    drill = fleet.request("drill", primary)
    wait_for(lambda: len(copies(fleet)) == count, "the drill's copies")
    return drill


def release(standby):
    standby.meddle = lambda call: None


def nothing_is_left(fleet):
    wait_for(lambda: not copies(fleet) and not Tombstone.objects.filter(cleared_at=None).exists(), "the copies to go")
    return not Event.objects.filter(Q(object="drift") | Q(object="host", data__name__startswith="drill-")).exists()


def test_rule_1_a_drill_names_the_hosts_that_could_not_move_and_touches_no_machine(fleet, standby, primary):
    media = fleet.lab.images["rescue-live"].url
    running, *unreachable = fleet.running(3, media=media, boot_mode="UEFISecureBoot")
    available, unknown = fleet.hosts_in("available", 2)
    for host in unreachable:
        fleet.machine(host).set_bmc_password("changed on the machine")
    Host.objects.filter(pk=unknown.pk).update(bmc_password_sealed="")
    records = Host.objects.order_by("name").values("ironic", "epoch", "last_epoch", "state", "error_code", "node_uuid")
    before, snapshot, mark = list(records), snapshot_of(running), fleet.lab.mark()

    drill = fleet.run("drill", primary, ends="failed")

    assert drill.error_code == "drill_failed"
    assert "2 of 5 could move to ams-2. The drill took" in drill.error_detail
    names = ", ".join(sorted(host.name for host in unreachable))
    assert f"{names}: ams-2 could not read the BMC." in drill.error_detail
    assert f"{unknown.name}: Ironyard lacks its BMC password" in drill.error_detail
    assert last_drill(primary, primary.standby).counts == {"passed": 2, "failed": 3, "not_checked": 0}
    outcomes = drill_outcomes(primary, primary.standby)
    assert {pk for pk, outcome in outcomes.items() if not outcome.problem} == {running.pk, available.pk}
    assert f"could not read the BMC of {unreachable[0].name}." in outcomes[unreachable[0].pk].problem
    assert set(standby.verbs()) == {"manage", "adopt", "provide"}
    assert (fleet.nodes("ams-2"), fleet.lab.log(since=mark), fleet.machine(running).media()) == ([], [], media)
    assert (list(records.all()), snapshot_of(running)) == (before, snapshot)
    assert nothing_is_left(fleet)


def test_rule_2_a_copy_is_in_maintenance_all_its_life_and_shares_no_identity_with_its_host(fleet, standby, primary):
    (host,) = fleet.running(1)
    real, node = fleet.lab.ironics["ams-1"], str(host.node_uuid)
    group = real.request("POST", "portgroups", {"node_uuid": node, "name": "bond0", "address": "52:54:00:00:aa:01"})
    port = {"node_uuid": node, "address": "52:54:00:00:aa:01", "portgroup_uuid": group.json()["uuid"], "name": "eth9"}
    assert real.request("POST", "ports", port).ok
    assert real.request("POST", "allocations", {"node": node, "name": "tenant"}).ok
    wait_for(lambda: all(snapshot_of(host).get(part) for part in ("portgroups", "allocations")))
    wait_for(lambda: fleet.fresh(host).instance_uuid)
    fleet.run("adopt", host, take=True)
    wait_for(lambda: not Drift.objects.filter(host=host).exists(), "the next sweep to accept the claim")
    Event.objects.filter(object="drift").delete()
    lost = set()

    def lose_each_first_reply(call):
        key = (call.method, call.path, json.dumps(call.body))
        if call.method != "GET" and key not in lost:
            lost.add(key)
            return "lose_reply"
        return None

    standby.meddle = lose_each_first_reply

    drill = fleet.run("drill", primary)

    assert drill.note.startswith("1 of 1 could move to ams-2. The drill took")
    writes = standby.writes()
    assert {"/v1/nodes", "/v1/ports", "/v1/portgroups", "/v1/allocations"} <= {call.path for call in writes}
    assert [call.body["maintenance"] for call in writes if call.path == "/v1/nodes"] == [True]
    assert not [call for call in writes if call.method == "DELETE" and "maintenance" in call.path]
    assert not [call for call in writes if call.method == "PATCH" and "maintenance" in str(call.body)]
    unique = [
        str(call.body.get(key)) for call in writes if call.method == "POST" for key in ("uuid", "name", "address")
    ]
    assert not {node, host.name, host.boot_mac, "bond0", "eth9", "tenant", "52:54:00:00:aa:01"} & set(unique)
    history = fleet.temporal(lambda client: client.get_workflow_handle(str(drill.pk)).fetch_history())
    assert host.bmc_password.encode() not in b"".join(event.SerializeToString() for event in history.events)
    assert (fleet.nodes("ams-2"), nothing_is_left(fleet)) == ([], True)


def test_a_hosts_own_operations_go_ahead_during_a_drill_which_then_survives_its_worker(fleet, standby, primary):
    rebooted, migrated, forgotten = fleet.running(3)
    deployed = fleet.host_in("available")
    drill = held_drill(fleet, standby, primary, 4)

    for operation in [
        fleet.request("power", rebooted, action="reboot"),
        fleet.request("provision", deployed, image=fleet.image()),
        fleet.request("migrate", migrated, target="ams-2"),
        fleet.request("forget", forgotten),
    ]:
        fleet.finish(operation)

    assert [node["maintenance"] for node in copies(fleet)] == [True] * 4
    fleet.worker.stop()
    release(standby)
    mark = fleet.lab.mark()
    fleet.worker.start()
    assert "2 of 4 could move to ams-2. Not checked" in fleet.finish(drill).note
    assert [(node["name"], node["maintenance"]) for node in fleet.nodes("ams-2")] == [(migrated.name, False)]
    assert (fleet.lab.log(since=mark), nothing_is_left(fleet)) == ([], True)


def test_rule_11_a_failover_ends_a_drill_and_waits_for_none_of_its_copies(fleet, standby, primary):
    hosts = fleet.running(2)
    drill, mark = held_drill(fleet, standby, primary, 2), fleet.lab.mark()

    fleet.run("failover", primary)

    assert fleet.finish(drill, "cancelled").error_detail.endswith("asked for a failover.")
    assert (len(copies(fleet)), last_drill(primary)) == (2, None)
    release(standby)
    assert nothing_is_left(fleet)
    assert [fleet.node(host, "ams-2")["maintenance"] for host in hosts] == [False, False]
    assert fleet.lab.log(since=mark) == []


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
def test_a_drill_that_is_cancelled_or_terminated_leaves_nothing_behind(fleet, standby, primary, ending):
    fleet.running(2)
    drill = held_drill(fleet, standby, primary, 2)
    standby.meddle = lambda call: LOCKED if call.verb else None

    if ending == "cancelled":
        fleet.cancel(drill)
    else:
        fleet.temporal(lambda client: client.get_workflow_handle(str(drill.pk)).terminate())

    fleet.finish(drill, ending)
    assert (fleet.nodes("ams-2"), nothing_is_left(fleet)) == ([], True)
    assert drill_outcomes(primary, primary.standby) == {}


@pytest.mark.timings(drill_cleanup_timeout=0)
def test_rule_7_a_copy_that_is_stuck_fails_its_host_and_is_deleted_later(fleet, standby, primary):
    (host,) = fleet.running(1)
    drill = held_drill(fleet, standby, primary, 1)

    def pass_deadlines():
        drill.drill_checks.update(deadline=drill.created_at)
        return Operation.objects.filter(pk=drill.pk, state="failed").first()

    assert "until ams-2 lets them be deleted: 1." in wait_for(pass_deadlines).error_detail
    assert "did not finish by its deadline" in drill_outcomes(primary, primary.standby)[host.pk].problem
    release(standby)
    assert nothing_is_left(fleet)


def test_an_interval_keeps_a_temporal_schedule_that_starts_drills(fleet, primary):
    fleet.running(1)

    def schedule(client):
        return client.get_schedule_handle(drill_schedules.schedule_id("ams-1"))

    async def hours(client):
        try:
            described = await schedule(client).describe()
        except RPCError:
            return None
        return described.schedule.spec.intervals[0].every.total_seconds() / 3600

    for wanted in (24, 168):
        ironic_records.edit_ironic(SYSTEM, "ams-1", {"drill_interval_hours": wanted})
        wait_for(lambda: fleet.temporal(hours) == wanted)  # noqa: B023

    fleet.temporal(lambda client: schedule(client).trigger())

    drill = fleet.finish(wait_for(Operation.objects.filter(kind="drill").first))
    assert (drill.target, "schedule" in drill.reason) == (primary.standby, True)
    ironic_records.edit_ironic(SYSTEM, "ams-1", {"drill_interval_hours": None})
    wait_for(lambda: fleet.temporal(hours) is None)
