"""Every kind in the action table, with a fault at every step, on real Ironics. A new kind is covered unasked."""

from unittest.mock import ANY

import pytest
from django.db import transaction
from django.db.models import F

from inventory.models import OPEN_STATES, Batch, Cluster, Erasure, Host, Operation, Tombstone
from inventory.models.hosts import RESCUE_STATES
from inventory.nodes.node_fields import is_fenced, is_stamped
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS, CLUSTER_ACTIONS, IRONIC_ACTIONS, planned_steps
from inventory.policy.steps import STEPS
from inventory.services.clusters import cluster_records
from inventory.services.hosts import host_records
from inventory.services.ironics import ironic_records
from inventory.services.operations import operation_requests
from inventory.services.operations.retry import retry_operation
from tests.support.faults import Case, Saboteur, cases_for, undo_cases_for
from tests.support.other_client import as_watched, change
from tests.support.waiting import wait_for
from workflows.steps.registry import STEP_FUNCTIONS
from workflows.steps.step_run import Pending

# A value for each parameter that some kind requires. A kind that requires another fails until it is added here.
SAMPLES = {"image": "debian-12", "action": "reboot", "on": True, "target": "ams-2"}
# Where the action table allows several states, the one with the most to lose, unless this names another.
START = {"adopt": "new", "inspect": "available", "clean": "enrolled", "onboard": "new"}
OPTIONS = {
    "onboard": {"inspect_method": "redfish", "erase_method": "metadata"},
    "configure": {"bios": {"SysProfile": "Performance"}},
    "burn_in": {"burn_in": {"cpu_seconds": 1}},
}
# The lab has too few machines to strike each step of these kinds. The others are struck in the kinds that own them.
STRUCK_STEPS = {
    "configure": ("read_configuration", "flash", "apply_bios", "finish_configuration"),
    "onboard": ("verify", "choose_profile", "erase_disks", "provide"),
}
LOSES_ITS_NODES = ("recover", "restore_node")

pytestmark = [pytest.mark.extended, pytest.mark.timings(max_attempts=20, unanswered_call=2)]


@pytest.fixture
def saboteur(fleet, monkeypatch):
    fleet.pair(poll_seconds=3)
    fleet.image()
    return Saboteur(fleet, monkeypatch)


def starting_hosts(fleet, kind, count):
    allowed = ACTIONS[kind].allowed_from
    state = START.get(kind) or next(
        state for state in ("provisioned", "available", "enrolled", "new") if state in allowed
    )
    made = (
        fleet.running(count, protected=not ACTIONS[kind].always_erases)
        if state == "provisioned"
        else fleet.hosts_in(state, count)
    )
    if kind in LOSES_ITS_NODES:
        lose_nodes(fleet, made)
    if kind == "unrescue":
        for rescue in [fleet.request("rescue", host) for host in made]:
            fleet.finish(rescue)
    return made


def lose_nodes(fleet, made):
    for host in made:
        real, path = fleet.lab.ironics[host.ironic.name], f"nodes/{host.node_uuid}"
        change(fleet, host, host.ironic.name, maintenance=True, protected=False)
        wait_for(lambda: real.request("DELETE", path).status_code in (204, 404))  # noqa: B023
        # Deleting it took maintenance, which the observer may have seen and taken for an operator's.
        Host.objects.filter(pk=host.pk).update(maintenance=False, version=F("version") + 1)


def sample_params(kind):
    required = {name for name, field in ACTIONS[kind].params().fields.items() if field.required}
    assert required <= SAMPLES.keys(), f"Add a value for {required - SAMPLES.keys()} of {kind} to SAMPLES."
    return {name: SAMPLES[name] for name in required} | OPTIONS.get(kind, {})


def steps_of(kind, host=None):
    return [step.name for step in planned_steps(ACTIONS[kind], host, sample_params(kind))]


def ask(fleet, kind, host):
    if kind == "configure":
        firmware = [{"component": "bios", "version": "9.0", "url": fleet.lab.firmware_url("bios", "9.0")}]
        mirror = {"logical_disks": [{"raid_level": "1", "size_gb": 800}]}
        wanted = sample_params(kind) | {"firmware": firmware} if host.running else {"raid": mirror}
        return fleet.request(kind, host, **wanted)
    if not ACTIONS[kind].internal:
        return fleet.request(kind, host, **sample_params(kind))
    with transaction.atomic():
        target = ironic_records.get_ironic(SYSTEM, "ams-1" if kind in LOSES_ITS_NODES else "ams-2")
        return operation_requests.accept_for_host(
            SYSTEM, ACTIONS[kind], host_records.lock_host(host.pk), {"target": target}
        )


def see_through(fleet, operation):
    while (operation := fleet.finish(operation, None)).state == "waiting":
        fleet.confirm(operation)
    return operation


def check_outcome(case, operation):
    assert case.struck or case.fault == "lose_reply", f"{case} never struck"
    last_step = operation.steps.filter(undo=False).last().name
    if case.too_late and not STEPS[case.step].cancellable:
        # Only Temporal took the cancellation, and the rollback has waited for the step's work.
        expected = {"cancelled", "succeeded"}
    elif case.fault in ("twice", "lose_reply") or operation.committed or case.too_late:
        expected = {"succeeded"}
    elif case.fault == "fail":
        expected = {"failed"}
    else:
        # Work that is done is not called cancelled.
        expected = {"cancelled", "succeeded"} if case.step == last_step else {"cancelled"}
    assert operation.state in expected, f"{case}: {operation.error_detail}"
    failed_undo = list(operation.steps.filter(undo=True).exclude(state="succeeded").values_list("name", flat=True))
    # An undo step that must succeed waits for a person, who has it tried again.
    gives_up = case.then == "fail" and operation.state != "succeeded" and not STEPS[case.undo_step].must_succeed
    assert failed_undo == ([case.undo_step] if gives_up else []), case
    assert ("The undo step failed too" in operation.error_detail) == gives_up, case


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
    deployed = ("active", *(RESCUE_STATES if case.kind in ("rescue", "unrescue") else ()))
    assert (node["provision_state"] in deployed) == (host.state == "provisioned") or host.state == "failed", case
    assert "boot_iso" not in node["instance_info"], case


def check_machine(fleet, case, before, operation, mark):
    action, log = ACTIONS[case.kind], fleet.lab.log(before.name, since=mark)
    disk_work = [entry for entry in log if entry.kind in ("disk_erase", "image_write")]
    erasing_steps = sum(STEPS[name].touches_machine for name in steps_of(case.kind)) if action.always_erases else 0
    erasing_steps = 1 if action.cleans else erasing_steps
    assert len(disk_work) <= erasing_steps, case
    if operation.state == "succeeded":
        assert len(disk_work) == erasing_steps, case
    elif host := Host.objects.filter(pk=before.pk).first():
        ends = [(before.ironic, state) for state in {before.state, "failed"}]
        if operation.steps.filter(name="verify", state="succeeded").exists():
            ends = [(operation.ironic, state) for state in ("enrolled", "failed")]
        assert (host.ironic, host.state) in ends or action.subject == "ironic", case
        assert (host.state == "failed") >= bool(disk_work) and (host.state == "failed") <= action.erases(
            operation.plan
        ), case
    if action.cleans:
        recorded = Erasure.objects.filter(pk=operation.pk).values_list("state", flat=True).first()
        allowed = {"succeeded", operation.state} if disk_work else {None, operation.state} - {"succeeded"}
        assert recorded in allowed, case
    for part, kind in {
        "firmware": "flash",
        "bios": "bios_change",
        "raid": "volume_change",
        "burn_in": "burn_in",
    }.items():
        wanted = bool(operation.plan.get("wanted", {}).get(part))
        times = sum(entry.kind == kind for entry in log)
        assert (wanted and operation.state == "succeeded") <= times <= wanted, case
    if not action.changes_power:
        assert log == [], case
    if case.kind in ("power", "boot_once", "rescue", "unrescue"):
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
    cases = cases_for(kind, STRUCK_STEPS.get(kind) or steps_of(kind))
    made = starting_hosts(fleet, kind, len(cases))

    run_side_by_side(fleet, saboteur, kind, cases, made)


def test_the_same_holds_for_building_raid(fleet, saboteur):
    cases = cases_for("configure", ("build_raid", "inspect_disks"))
    made = fleet.hosts_in("available", len(cases))
    for host in made:
        fleet.machine(host).add_drives(2)

    run_side_by_side(fleet, saboteur, "configure", cases, made)


def test_the_same_holds_for_a_new_kind_with_a_repeated_step(toy_kinds, fleet, saboteur):
    cases = cases_for("toy_scrub", [name for name in steps_of("toy_scrub") if ":" in name])
    made = starting_hosts(fleet, "toy_scrub", len(cases))

    run_side_by_side(fleet, saboteur, "toy_scrub", cases, made)

    for case, host in zip(cases[2:], made[2:], strict=True):
        assert host.operations.get(kind="toy_scrub").steps.last().name == "abort", case


# One kind for each list of undo steps. A retirement ends with a power-off, which leaves `abort` nothing to stop.
UNDONE = {
    action.undo_steps: kind
    for kind, action in ACTIONS.items()
    if action.subject == "host" and action.undo_steps and not action.retires
}


@pytest.mark.parametrize("kind", list(UNDONE.values()))
def test_the_same_holds_when_an_undo_step_is_unanswered_failed_or_cancelled(fleet, saboteur, kind):
    cases = undo_cases_for(ACTIONS[kind], steps=steps_of(kind))

    run_side_by_side(fleet, saboteur, kind, cases, starting_hosts(fleet, kind, len(cases)))

    assert any((case.undo_step,) in case.struck for case in cases)


def test_the_same_holds_for_adopting_a_watched_node(fleet, saboteur):
    cases = cases_for("adopt", steps_of("adopt", Host(ironic_id=1)))
    as_watched(fleet, fleet.running(len(cases), protected=False))
    wait_for(lambda: Host.objects.filter(managed=False, state="provisioned").count() == len(cases))

    run_side_by_side(fleet, saboteur, "adopt", cases, list(Host.objects.all()))


@pytest.mark.parametrize("kind", IRONIC_ACTIONS)
def test_the_same_holds_for_operations_on_an_ironic(fleet, saboteur, kind):
    (host,) = fleet.running(1)
    for name, other in [("ams-1", "ams-2"), ("ams-2", "ams-1")]:
        ironic_records.edit_ironic(SYSTEM, name, {"standby": other, "fencing": "passive"})

    for case in cases_for(kind, steps_of(kind)):
        before, mark = fleet.fresh(host), fleet.lab.mark()
        if kind in LOSES_ITS_NODES:
            lose_nodes(fleet, [before])
        saboteur.cases = {(before.ironic.name, kind): case}

        operation = see_through(fleet, fleet.request(kind, before.ironic))

        check_outcome(case, operation)
        check_one_owner(fleet, case, before, settled_nodes(fleet))
        check_machine(fleet, case, before, operation, mark)
    assert saboteur.double_owners == []


# For each kind of a cluster: the steps that have work to do, given one control-plane machine and one worker.
CLUSTER_STEPS = {
    "provision_cluster": ("provision_control_plane", "provision_workers"),
    "scale_cluster": ("erase_workers",),
    "replace_machine": ("provision_workers", "release_machines"),
    "stop_cluster": ("stop_workers", "stop_control_plane"),
    "start_cluster": ("start_control_plane", "start_workers"),
    "adopt_cluster": ("adopt_machines",),
    "delete_cluster": ("erase_workers", "erase_control_plane", "release_machines"),
}
# The state, the power and the membership in which each kind leaves the control-plane machine and the worker.
SERVING, ERASED = ("provisioned", "on", True), ("available", ANY, False)
CLUSTER_GOALS = {
    "scale_cluster": [SERVING, ERASED],
    "replace_machine": [SERVING, ("provisioned", "on", False)],
    "stop_cluster": [("provisioned", "off", True)] * 2,
    "delete_cluster": [ERASED] * 2,
}


def starting_clusters(fleet, kind, count):
    """Return each cluster's name with its control-plane machine and its worker."""
    templates = {"image": "debian-12", "control_plane_user_data": "control", "worker_user_data": "work"}
    names = [f"k{number}" for number in range(count)]
    if kind == "provision_cluster":
        fleet.hosts_in("available", 2 * count)
        for name in names:
            cluster_records.create_cluster(
                SYSTEM, {"name": name, "sites": ["ams"], "control_plane": 1, "workers": 1} | templates
            )
    else:
        made = (
            fleet.hosts_in("new", 2 * count) if kind == "adopt_cluster" else fleet.running(2 * count, protected=False)
        )
        for host in made if kind == "adopt_cluster" else ():
            fleet.machine(host).install()
        for name, first, worker in zip(names, made[::2], made[1::2], strict=True):
            machines = [{"host": str(first.pk), "role": "control_plane"}, {"host": str(worker.pk), "role": "worker"}]
            cluster_records.create_cluster(SYSTEM, {"name": name, "machines": machines} | templates)
    if kind == "start_cluster":
        for stop in [ask_of_cluster("stop_cluster", name, made[0]) for name in names]:
            fleet.finish(stop)
    if kind == "replace_machine":
        fleet.hosts_in("available", count)
    return {name: list(Host.objects.filter(cluster__name=name).order_by("role")) for name in names}


def ask_of_cluster(kind, name, worker):
    params = {
        "scale_cluster": {"workers": 0, "release": [str(worker.pk)]},
        "replace_machine": {"host": str(worker.pk)},
        "delete_cluster": {"deprovision": True},
    }
    return operation_requests.request_operation(SYSTEM, {"kind": kind, "cluster": name, "params": params.get(kind, {})})


def check_nothing_is_left_open(case, operation):
    children = Operation.objects.filter(item__batch__cluster_operation=operation)
    assert not Cluster.objects.filter(operation=operation).exists(), case
    if case.then != "fail":
        assert not children.filter(finished_at=None).exists(), case
        assert not children.filter(finished_at__gt=operation.finished_at).exists(), case
    batches = Batch.objects.filter(cluster_operation=operation, state__in=OPEN_STATES)
    wait_for(lambda: not batches.exists() and not children.filter(finished_at=None).exists(), f"the work of {case}")
    later_steps = ACTIONS[case.kind].steps[ACTIONS[case.kind].steps.index(case.step) + 1 :]
    assert not children.filter(item__batch__step__in=later_steps).exists(), case


@pytest.mark.parametrize("kind", CLUSTER_ACTIONS)
def test_a_cluster_operation_stops_at_a_fault_and_its_retry_finishes_the_work(fleet, saboteur, kind):
    cases = [Case(kind, fault, step) for step in CLUSTER_STEPS[kind] for fault in ("fail", "cancel")]
    if kind == "stop_cluster":
        cases += undo_cases_for(ACTIONS[kind], ("fail", "cancel"))
    members = starting_clusters(fleet, kind, len(cases))
    saboteur.cases = {(name, kind): case for name, case in zip(members, cases, strict=True)}
    mark = fleet.lab.mark()

    ended = [fleet.finish(each, None) for each in [ask_of_cluster(kind, name, members[name][1]) for name in members]]
    for case, operation in zip(cases, ended, strict=True):
        assert (case.step,) in case.struck, f"{case} never struck"
        check_outcome(case, operation)
        check_nothing_is_left_open(case, operation)
    adopt_what_ironic_finished(fleet)
    unfinished = [each for each in ended if each.state != "succeeded" and retry_is_needed(kind, each, members)]
    for retry in [retry_operation(SYSTEM, operation.pk) for operation in unfinished]:
        fleet.finish(retry)

    for case, made in zip(cases, members.values(), strict=True):
        now = [fleet.fresh(host) for host in made]
        found = [(host.state, fleet.machine(host).power(), host.cluster_id is not None) for host in now]
        assert found == CLUSTER_GOALS.get(kind, [SERVING] * 2), case
    for host in Host.objects.all():
        erasing = host.operations.filter(kind__in=["provision", "deprovision"])
        log = fleet.lab.log(host.name, since=mark)
        assert erasing.filter(state="succeeded").count() <= 1, host
        assert sum(entry.kind in ("disk_erase", "image_write") for entry in log) <= erasing.count(), host
        if not host.operations.exclude(kind="adopt").exists():
            assert log == [], host
    assert saboteur.double_owners == []


def adopt_what_ironic_finished(fleet):
    """A cancellation can come too late to abort a deployment. No retry erases that system, so a person adopts it."""
    for host in Host.objects.filter(state="failed"):
        if fleet.node(host)["provision_state"] == "active" and host.operations.filter(kind="provision").exists():
            fleet.finish(fleet.request("adopt", host))


def test_a_deployment_that_outruns_its_clusters_cancellation_is_kept_and_can_be_adopted(fleet, saboteur, monkeypatch):
    ((name, (first, worker)),) = starting_clusters(fleet, "provision_cluster", 1).items()
    deploy = STEP_FUNCTIONS["deploy"]

    def deploy_and_miss_its_end(run):
        if run.host.pk == first.pk and run.sent("active"):
            raise Pending(seconds=0.2)
        return deploy(run)

    monkeypatch.setitem(STEP_FUNCTIONS, "deploy", deploy_and_miss_its_end)
    mark, operation = fleet.lab.mark(), ask_of_cluster("provision_cluster", name, worker)
    wait_for(lambda: fleet.node(first)["provision_state"] == "active")
    fleet.cancel(operation)
    fleet.finish(operation, "cancelled")

    assert fleet.fresh(first).state == "failed"
    assert "Adopt the host" in fleet.fresh(first).error_detail
    adopt_what_ironic_finished(fleet)
    fleet.finish(retry_operation(SYSTEM, operation.pk))
    assert [fleet.fresh(host).state for host in (first, worker)] == ["provisioned"] * 2
    assert len(fleet.lab.log(first.name, "image_write", since=mark)) == 1


def retry_is_needed(kind, operation, members):
    """A fault can strike after the last host is done, and such a request is then refused as having nothing to do."""
    now = Host.objects.filter(pk__in=[host.pk for host in members[operation.subject_id]])
    if kind in ("provision_cluster", "adopt_cluster"):
        return now.exclude(state="provisioned").exists()
    return all(host.cluster_id for host in now)
