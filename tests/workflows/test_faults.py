"""Every kind in the action table, with a fault at every step, on real Ironics. A new kind is covered unasked."""

import pytest
from django.db import transaction
from django.db.models import F

from inventory.access import SYSTEM
from inventory.actions import ACTIONS, IRONIC_ACTIONS, planned_steps
from inventory.models import Host, Operation, Tombstone
from inventory.nodes import is_fenced, is_stamped
from inventory.schemas.params import PARAMS
from inventory.services import hosts, ironics, operations
from tests.support.faults import Saboteur, cases_for
from tests.support.waiting import wait_for
from workflows.activities import looks, step_run

# A value for each parameter that some kind requires.
SAMPLES = {"image": "debian-12", "action": "reboot", "on": True, "target": "ams-2"}
# Where the action table allows several states, the one with the most to lose, unless this names another.
START = {"adopt": "new", "inspect": "available", "clean": "enrolled"}
LOSES_ITS_NODES = ("recover", "restore_node")


@pytest.fixture
def saboteur(fleet, monkeypatch):
    monkeypatch.setattr(looks, "MAX_ATTEMPTS", 20)
    monkeypatch.setattr(step_run, "UNANSWERED_CALL_SECONDS", 2)
    fleet.pair(poll_seconds=3)
    fleet.image()
    return Saboteur(fleet, monkeypatch)


def starting_hosts(fleet, kind, count):
    allowed = ACTIONS[kind].allowed_from
    state = START.get(kind) or next(
        state for state in ("provisioned", "available", "enrolled", "new") if state in allowed
    )
    made = (
        fleet.running(count, protected=not ACTIONS[kind].erases_disks)
        if state == "provisioned"
        else fleet.hosts_in(state, count)
    )
    if kind in LOSES_ITS_NODES:
        lose_nodes(fleet, made)
    return made


def lose_nodes(fleet, made):
    for host in made:
        real, path = fleet.lab.ironics[host.ironic.name], f"nodes/{host.node_uuid}"
        real.request(
            "PATCH",
            path,
            [{"op": "add", "path": f"/{key}", "value": key == "maintenance"} for key in ("maintenance", "protected")],
        )
        wait_for(lambda: real.request("DELETE", path).status_code in (204, 404))  # noqa: B023
        # Deleting it took maintenance, which the observer may have seen and taken for an operator's.
        Host.objects.filter(pk=host.pk).update(maintenance=False, version=F("version") + 1)


def ask(fleet, kind, host):
    if not ACTIONS[kind].internal:
        required = [name for name, field in PARAMS[kind]().fields.items() if field.required]
        return fleet.request(kind, host, **{name: SAMPLES[name] for name in required})
    with transaction.atomic():
        target = ironics.get_ironic(SYSTEM, "ams-1" if kind in LOSES_ITS_NODES else "ams-2")
        return operations.accept_for_host(SYSTEM, ACTIONS[kind], hosts.lock_host(host.pk), {"target": target})


def see_through(fleet, operation):
    while (operation := fleet.finish(operation, None)).state == "waiting":
        fleet.confirm(operation)
    return operation


def check_outcome(case, operation):
    assert case.struck or case.fault == "lose_reply", f"{case} never struck"
    last_step = operation.steps.filter(undo=False).last().name
    if case.fault in ("twice", "lose_reply") or operation.committed or case.too_late:
        expected = {"succeeded"}
    elif case.fault == "fail":
        expected = {"failed"}
    else:
        # Work that is done is not called cancelled.
        expected = {"cancelled", "succeeded"} if case.step == last_step else {"cancelled"}
    assert operation.state in expected, f"{case}: {operation.error_detail}"
    assert not operation.steps.filter(undo=True).exclude(state="succeeded").exists(), case


def check_one_owner(fleet, case, before, nodes):
    host = Host.objects.filter(pk=before.pk).first()
    holders = {ironic: node for ironic in nodes for node in nodes[ironic] if node["name"] == before.name}
    if host is None or host.ironic is None or (case.kind in LOSES_ITS_NODES and host.epoch == before.epoch):
        assert holders == {}, case
        return
    assert list(holders) == [host.ironic.name], case
    node = holders[host.ironic.name]
    assert is_stamped(node, host.pk, host.epoch) == host.managed, case
    assert is_fenced(node) == (case.kind == "maintenance"), case
    assert (node["provision_state"] == "active") == (host.state == "provisioned") or host.state == "failed", case
    assert "boot_iso" not in node["instance_info"], case


def check_machine(fleet, case, before, operation, mark):
    action, log = ACTIONS[case.kind], fleet.lab.log(before.name, since=mark)
    disk_work = [entry for entry in log if entry.kind in ("disk_erase", "image_write")]
    assert len(disk_work) <= action.erases_disks, case
    if operation.state == "succeeded":
        assert len(disk_work) == action.erases_disks, case
    elif host := Host.objects.filter(pk=before.pk).first():
        assert (host.ironic, host.state) in [
            (before.ironic, state) for state in {before.state, "failed"}
        ] or action.subject == "ironic", case
        assert (host.state == "failed") >= bool(disk_work) and (host.state == "failed") <= action.erases_disks, case
    if not action.changes_power:
        assert log == [], case
    if case.kind == "power":
        assert sum(entry.kind == "boot" for entry in log) <= 1, case


def settled_nodes(fleet):
    wait_for(lambda: not Tombstone.objects.filter(cleared_at=None).exists(), "stale copies to be deleted")
    wait_for(lambda: not Operation.objects.filter(state__in=["queued", "running"]).exists(), "every operation to end")
    return {name: fleet.nodes(name) for name in ("ams-1", "ams-2")}


def run_side_by_side(fleet, saboteur, kind, cases, made):
    mark = fleet.lab.mark()
    saboteur.cases = {(str(host.pk), kind): case for host, case in zip(made, cases, strict=True)}
    ended = [see_through(fleet, operation) for operation in [ask(fleet, kind, host) for host in made]]
    nodes = settled_nodes(fleet)
    for case, host, operation in zip(cases, made, ended, strict=True):
        check_outcome(case, operation)
        check_one_owner(fleet, case, host, nodes)
        check_machine(fleet, case, host, operation, mark)
    assert saboteur.double_owners == []


@pytest.mark.parametrize("kind", [kind for kind, action in ACTIONS.items() if action.subject == "host"])
def test_a_host_ends_with_one_owner_whatever_step_is_repeated_unanswered_failed_or_cancelled(fleet, saboteur, kind):
    cases = cases_for(kind, ACTIONS[kind].steps)
    made = starting_hosts(fleet, kind, len(cases))

    run_side_by_side(fleet, saboteur, kind, cases, made)


def test_the_same_holds_for_adopting_a_watched_node(fleet, saboteur):
    cases = cases_for("adopt", planned_steps(ACTIONS["adopt"], Host(ironic_id=1), {}))
    for host in fleet.running(len(cases), protected=False):
        fleet.lab.ironics["ams-1"].request(
            "PATCH", f"nodes/{host.node_uuid}", [{"op": "remove", "path": "/extra/ironyard"}]
        )
    Host.objects.all().delete()
    wait_for(lambda: Host.objects.filter(managed=False, state="provisioned").count() == len(cases))

    run_side_by_side(fleet, saboteur, "adopt", cases, list(Host.objects.all()))


@pytest.mark.parametrize("kind", IRONIC_ACTIONS)
def test_the_same_holds_for_operations_on_an_ironic(fleet, saboteur, kind):
    (host,) = fleet.running(1)
    for name, other in [("ams-1", "ams-2"), ("ams-2", "ams-1")]:
        ironics.edit_ironic(SYSTEM, name, {"standby": other, "fencing": "passive"})

    for case in cases_for(kind, ACTIONS[kind].steps):
        before, mark = fleet.fresh(host), fleet.lab.mark()
        if kind in LOSES_ITS_NODES:
            lose_nodes(fleet, [before])
        saboteur.cases = {(before.ironic.name, kind): case}

        operation = see_through(fleet, fleet.request(kind, before.ironic))

        check_outcome(case, operation)
        check_one_owner(fleet, case, before, settled_nodes(fleet))
        check_machine(fleet, case, before, operation, mark)
    assert saboteur.double_owners == []
