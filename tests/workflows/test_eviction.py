"""Cordoning, draining and uncordoning, on a real API server and with the rights that the docs ask for."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.utils import timezone

from inventory.base.errors import OperationFailed
from inventory.models import Cluster, ClusterConnection, Operation, Restore, Rollout, RolloutHost
from inventory.policy.access import SYSTEM
from inventory.policy.restore_pause import PAUSED
from inventory.serializers.rollouts import RolloutHostSerializer
from inventory.services.backup.restores import begin_restore
from inventory.services.rollouts import rollout_requests as requests
from inventory.workload import pods as pod_rules
from inventory.workload.nodes import CORDONED_BY
from tests.support.builders.clustered import as_running, hosts_of
from tests.support.builders.kubelets import KUBECONFIG
from tests.support.waiting import wait_for
from tests.workflows.pods import Pods, owner
from tests.workflows.workload_cluster import Workload
from workflows.kubernetes import client
from workflows.workload import draining, eviction
from workflows.workload.eviction import drain_host, uncordon_host
from workflows.workload.reconcile import NODES

SCRATCH = [{"name": "scratch", "emptyDir": {}}]


@pytest.fixture
def workload(kube, db):
    with closing(Workload(kube)) as made:
        yield made


@pytest.fixture
def pods(kube):
    with closing(Pods(kube)) as made:
        yield made


@pytest.fixture
def host(workload):
    """A worker, whose Node has its name."""
    (worker,) = hosts_of(as_running(workload.cluster(workers=1)), "worker")
    # The API server tracks who writes each field only for an object that was created with some.
    workload.kube.create(NODES, {"metadata": {"name": worker.name, "labels": {"kubernetes.io/os": "linux"}}})
    workload.join(worker)
    return worker


def draining_row(host, kind="rebuild", plan=None, **fields):
    rollout = Rollout.objects.create(kind=kind, **{"state": "running"} | fields)
    names = {"subject_id": str(host.pk), "subject_name": host.name}
    return rollout.hosts.create(host=host, state="running", stage="draining", plan=plan or {}, **names)


def stored(row):
    return RolloutHost.objects.get(pk=row.pk)


def set_cordon(kube, host, cordoned):
    kube.patch(f"{NODES}/{host.name}", {"spec": {"unschedulable": cordoned or None}})


def marks(kube, host):
    return kube.get(f"{NODES}/{host.name}")["metadata"].get("annotations", {})


def has_waited(row, what, seconds, last_pass_ago=0):
    waits = {what: [seconds, timezone.now().timestamp() - last_pass_ago]}
    RolloutHost.objects.filter(pk=row.pk).update(drain=stored(row).drain | {"waits": waits})


def before(monkeypatch, name, act):
    """Have something happen just before the next call of a function of `draining`."""
    real = getattr(draining, name)

    def once(*arguments):
        monkeypatch.setattr(draining, name, real)
        act()
        return real(*arguments)

    monkeypatch.setattr(draining, name, once)


def test_a_budget_blocks_the_drain_until_it_allows_and_the_pod_has_stopped(host, pods, kube, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    pods.run("agent", host.name, metadata=owner("DaemonSet"), volumes=SCRATCH)
    pods.run("agent-failed", host.name, metadata=owner("DaemonSet"), phase="Failed")
    pods.run("done", host.name, metadata={}, phase="Succeeded", volumes=SCRATCH)
    pods.run("elsewhere", "another-node")
    pods.run("static", host.name, metadata={"annotations": {"kubernetes.io/config.mirror": "x"}})
    pods.run("web", host.name)
    pods.run("zookeeper", host.name, terminationGracePeriodSeconds=3600)
    pods.budget("quorum", "zookeeper")
    row = draining_row(host)

    for _ in range(2):
        assert "zookeeper cannot be evicted yet. The disruption budget quorum needs 1 healthy" in drain_host(row)
        assert pods.names() == ["agent", "elsewhere", "static", "zookeeper"]
    assert (pods.cordoned(), marks(kube, host)) == ([host.name], {CORDONED_BY: str(row.rollout_id)})

    pods.allow("quorum", 1)
    for _ in range(2):
        assert drain_host(row).endswith("zookeeper is terminating.")
    pods.stop("zookeeper")
    assert drain_host(row) == ""

    assert uncordon_host(stored(row)) == uncordon_host(row) == ""
    assert (pods.cordoned(), marks(kube, host), stored(row).cordoned) == ([], {}, False)


def test_no_pod_is_evicted_while_one_would_be_lost_unless_the_rollout_allows_that(host, pods):
    pods.run("bare", host.name, metadata={})
    pods.run("cache", host.name, volumes=SCRATCH)
    pods.run("web", host.name)
    row = draining_row(host)

    wait = drain_host(row)
    assert "bare has no controller" in wait and "cache would lose its emptyDir data" in wait
    for options, refused in [({"force": True}, "cache"), ({"delete_emptydir_data": True}, "bare")]:
        row.rollout.drain = options
        wait = drain_host(row)
        assert refused in wait and wait.count("Pod ") == 1
    assert pods.names() == ["bare", "cache", "web"]

    row.rollout.drain = {"force": True, "delete_emptydir_data": True}
    drain_host(row)
    assert (drain_host(row), pods.names()) == ("", [])


def test_a_drain_fails_after_its_deadline_to_which_a_pause_does_not_count(host, pods):
    pods.run("db", host.name)
    for name in ("one", "two"):
        pods.budget(name, "db")
        pods.allow(name, 1)
    row = draining_row(host, drain={"timeout_seconds": 3600})
    assert "HTTP 500: This pod has more than one PodDisruptionBudget" in drain_host(row)

    has_waited(row, "drain", 2000, last_pass_ago=86400)
    assert drain_host(row)
    has_waited(row, "drain", 3601)
    with pytest.raises(OperationFailed, match=r"not touched.*more than one.*retry the failed hosts") as raised:
        drain_host(row)
    assert raised.value.code == "drain_failed"

    assert (uncordon_host(row), pods.cordoned(), pods.names()) == ("", [], ["db"])
    assert drain_host(stored(row)), "A retry has a new deadline."


def test_a_pod_that_took_the_name_on_another_node_is_not_evicted(host, pods, monkeypatch):
    pods.run("db-0", host.name)
    before(monkeypatch, "evict_pods", lambda: (pods.stop("db-0"), pods.run("db-0", "another-node")))
    row = draining_row(host)

    assert drain_host(row)
    assert (drain_host(row), pods.names()) == ("", ["db-0"])


def test_a_pod_that_tolerates_the_cordon_is_evicted_once_and_a_latecomer_too(host, pods):
    anything = [{"operator": "Exists"}]
    pods.run("operator-1", host.name, tolerations=anything)
    row = draining_row(host)
    drain_host(row)
    pods.run("operator-2", host.name, tolerations=anything)
    pods.run("late", host.name)

    assert "late" in drain_host(row)
    assert (drain_host(row), pods.names()) == ("", ["operator-2"])


def test_a_pod_that_never_stops_is_given_up_only_on_a_dead_node_and_after_its_grace(host, workload, pods, monkeypatch):
    pods.run("web", host.name, terminationGracePeriodSeconds=3600)
    row = draining_row(host)
    workload.report(host.name, "Unknown")
    for _ in range(2):
        assert "web is terminating" in drain_host(row)

    monkeypatch.setattr(pod_rules, "OVERDUE_AFTER", timedelta(hours=-2))
    assert drain_host(row) == ""
    workload.report(host.name)
    assert "web is terminating" in drain_host(row)


def test_a_pass_that_runs_out_of_time_does_not_call_the_node_drained(host, pods, monkeypatch):
    for number in range(4):
        pods.run(f"web-{number}", host.name)
    monkeypatch.setattr(draining, "EVICT_SECONDS", -1)

    assert drain_host(draining_row(host)).endswith("web-2 is still to be evicted. Pods besides these: 1.")
    assert len(pods.names()) == 4


@pytest.mark.parametrize("when", ["before", "between our read and our write", "after lifting ours"])
def test_a_node_that_someone_else_cordoned_is_drained_and_stays_cordoned(host, pods, kube, monkeypatch, when):
    pods.run("web", host.name)
    row = draining_row(host)
    if when == "before":
        set_cordon(kube, host, True)
    elif when == "after lifting ours":
        drain_host(row)
        set_cordon(kube, host, False)
        set_cordon(kube, host, True)
    else:
        before(monkeypatch, "cordon", lambda: set_cordon(kube, host, True))
        assert "changed" in drain_host(row)

    drain_host(row)
    assert drain_host(row) == uncordon_host(row) == ""
    assert (pods.names(), pods.cordoned(), marks(kube, host)) == ([], [host.name], {})
    assert "stays cordoned" in stored(row).drain["note"]


def test_a_cordon_is_lifted_though_its_worker_died_and_a_kubelet_writes(host, workload, pods, monkeypatch):
    row, cordon = draining_row(host), draining.cordon

    def die_after_the_call(*arguments):
        cordon(*arguments)
        raise SystemExit

    monkeypatch.setattr(draining, "cordon", die_after_the_call)
    with pytest.raises(SystemExit):
        drain_host(row)
    assert pods.cordoned() == [host.name]

    before(monkeypatch, "uncordon", lambda: workload.report(host.name, "False"))
    assert (uncordon_host(stored(row)), pods.cordoned()) == ("", [])


def test_a_cordon_that_arrives_after_a_cancel_has_cleared_up_is_taken_back(host, pods, monkeypatch):
    pods.run("web", host.name)
    row = draining_row(host)
    before(monkeypatch, "cordon", lambda: (Rollout.objects.update(ending="cancelled"), uncordon_host(stored(row))))

    assert "no longer" in drain_host(row)
    assert (pods.cordoned(), pods.names()) == ([], ["web"])


def test_a_second_rollout_waits_for_the_first_ones_cordon_and_a_lifted_one_is_set_again(host, pods, kube):
    first, second = draining_row(host), draining_row(host)
    assert drain_host(first) == ""
    set_cordon(kube, host, False)
    assert (drain_host(first), pods.cordoned()) == ("", [host.name])

    assert f"Rollout {first.rollout_id} has cordoned" in drain_host(second)
    assert (uncordon_host(second), pods.cordoned()) == ("", [host.name])
    uncordon_host(first)
    assert (drain_host(second), marks(kube, host)) == ("", {CORDONED_BY: str(second.rollout_id)})


def test_a_node_that_registered_anew_keeps_its_own_cordon_and_is_drained_once_linked(host, workload, pods, kube):
    row = draining_row(host)
    drain_host(row)
    kube.delete(f"{NODES}/{host.name}")
    kube.create(NODES, {"metadata": {"name": host.name}, "spec": {"unschedulable": True}})
    pods.run("web", host.name)

    assert "was deleted or replaced" in drain_host(row)
    assert (uncordon_host(row), pods.cordoned(), pods.names()) == ("", [host.name], ["web"])
    workload.reconcile()
    assert "web is terminating" in drain_host(row)


def test_a_node_that_is_gone_needs_no_uncordon(host, kube):
    row = draining_row(host)
    drain_host(row)
    kube.delete(f"{NODES}/{host.name}")

    assert (uncordon_host(row), stored(row).cordoned) == ("", False)


def test_nothing_is_drained_for_what_takes_no_host_down_or_is_over(host, pods):
    pods.run("web", host.name)

    assert drain_host(draining_row(host, "migrate")) == ""
    assert drain_host(draining_row(host, "rotate_bmc_password")) == ""
    assert drain_host(draining_row(host, "power", params={"action": "on"})) == ""
    assert drain_host(draining_row(host, "configure", plan={"reboots": False})) == ""
    for stopped in ({"ending": "cancelled"}, {"state": "waiting"}):
        assert "no longer" in drain_host(draining_row(host, **stopped))
    skipped = draining_row(host)
    RolloutHost.objects.filter(pk=skipped.pk).update(state="skipped")
    assert "no longer" in drain_host(skipped)
    assert (pods.cordoned(), pods.names()) == ([], ["web"])


def test_only_a_fresh_reading_shows_that_a_host_has_no_node(host, workload):
    other = hosts_of(host.cluster, "control_plane")[0]
    row = draining_row(other)
    assert drain_host(row) == ""

    for domain in ("a", "b"):
        workload.report(f"{other.name}.{domain}")
    workload.reconcile()
    assert "Delete those that are out of date" in drain_host(row)

    ClusterConnection.objects.update(links={}, last_seen=None)
    assert "Its Node is not known" in drain_host(row)
    Cluster.objects.update(kubeconfig_sealed="")
    assert drain_host(row) == ""


def test_without_the_right_to_list_pods_nothing_is_cordoned(host, workload, pods):
    workload.only_allow("get", "list")
    row = draining_row(host)

    assert "list pods and create pods/eviction" in drain_host(row)
    assert (pods.cordoned(), stored(row).cordoned) == ([], False)


def test_a_cordon_that_cannot_be_lifted_is_handed_to_a_person(host, workload, pods):
    row = draining_row(host)
    drain_host(row)
    workload.only_allow("get", "list")
    assert "HTTP 403" in uncordon_host(row)

    has_waited(row, "uncordon", eviction.UNCORDON_SECONDS + 1)
    with pytest.raises(OperationFailed, match=f"kubectl uncordon {host.name}") as raised:
        uncordon_host(row)
    assert (raised.value.code, stored(row).drain["note"]) == ("left_cordoned", raised.value.detail)
    assert uncordon_host(stored(row)) == ""


def test_a_kubeconfig_that_stops_working_is_a_wait_and_one_that_is_removed_is_reported(host):
    row = draining_row(host)
    drain_host(row)
    host.cluster.kubeconfig = KUBECONFIG
    host.cluster.save()
    for wait in (drain_host(row), uncordon_host(row)):
        assert "cannot be reached" in wait and "marker-token" not in wait

    Cluster.objects.update(kubeconfig_sealed="")
    with pytest.raises(OperationFailed, match=f"no kubeconfig any more.*kubectl uncordon {host.name}"):
        uncordon_host(row)


def test_after_a_restore_the_cluster_names_a_node_cordoned_since_the_backup(host, workload, pods):
    row = draining_row(host)
    drain_host(row)
    assert workload.reconcile()["kubernetes"]["status"] == "up"

    Rollout.objects.all().delete()
    begin_restore(timezone.now())
    later = draining_row(host)
    assert drain_host(later) == PAUSED
    Restore.objects.update(accepted_at=timezone.now())
    seen = workload.reconcile()["kubernetes"]
    assert seen["status"] == "degraded" and seen["status_detail"].endswith(f"kubectl uncordon {host.name}")

    assert drain_host(later) == uncordon_host(later) == ""
    assert (pods.cordoned(), workload.reconcile()["kubernetes"]["status"]) == ([], "up")


class TestWholeRollouts:
    """The workflow and the cluster's loop run in a worker. Only the reboot is scripted."""

    @pytest.fixture
    def workload(self, kube, rolling):
        with closing(Workload(kube, rolling.scripted.records)) as made:
            yield made

    @pytest.fixture
    def blocked(self, workload, rolling, pods):
        """A rollout of one worker, whose drain a budget blocks."""
        (worker,) = hosts_of(as_running(workload.cluster(workers=1)), "worker")
        workload.report(worker.name, ahead=timedelta(hours=-1))
        wait_for(lambda: ClusterConnection.objects.get().link_of(worker).get("ready"), "the Node to be linked")
        pods.run("db", worker.name)
        pods.budget("quorum", "db")
        rollout = rolling.start([worker])
        self.waits_for_the_budget(rollout)
        assert (pods.cordoned(), Operation.objects.exists()) == ([worker.name], False)
        return rollout

    def waits_for_the_budget(self, rollout):
        rows = Rollout.objects.filter(pk=rollout.pk, waits_for="drain", note__contains="disruption budget quorum")
        wait_for(rows.exists, "the rollout to name the budget")

    def test_it_goes_on_when_the_budget_allows_and_uncordons_once_the_node_is_back(
        self, blocked, workload, rolling, pods
    ):
        name = blocked.hosts.get().subject_name
        rolling.scripted.worker.stop()
        rolling.scripted.worker.start()
        rolling.held.add(name)
        pods.allow("quorum", 1)
        wait_for(lambda: rolling.polls[name], "the reboot to begin")
        assert pods.names() == []

        rolling.held.clear()
        rolling.reaches(blocked, "running", "gate")
        assert pods.cordoned() == [name]
        workload.report(name, ahead=timedelta(hours=1))

        rolling.reaches(blocked, "succeeded")
        assert (rolling.rebooted, pods.cordoned()) == ([name], [])
        shown = RolloutHostSerializer(blocked.hosts.get()).data
        assert (shown["node"], shown["cordoned"], shown["node_note"]) == (name, False, "")

    def test_a_pause_a_timeout_and_a_cancel_each_uncordon_and_touch_no_machine(
        self, blocked, rolling, pods, monkeypatch
    ):
        requests.pause_rollout(SYSTEM, blocked.pk)
        wait_for(blocked.hosts.filter(stage="pending").exists, "the host to give up its place")
        assert pods.cordoned() == []

        with monkeypatch.context() as patched:
            patched.setattr(eviction, "DRAIN_SECONDS", -1)
            requests.resume_rollout(SYSTEM, blocked.pk)
            assert "was not drained" in rolling.reaches(blocked, "waiting", "too_many_failures").note
            wait_for(blocked.hosts.filter(stage="done", error_code="drain_failed").exists, "the host to end")
        assert pods.cordoned() == []

        requests.retry_failed(SYSTEM, blocked.pk)
        self.waits_for_the_budget(blocked)
        assert pods.cordoned()
        requests.cancel_rollout(SYSTEM, blocked.pk)

        rolling.reaches(blocked, "cancelled")
        assert (pods.cordoned(), pods.names(), Operation.objects.exists()) == ([], ["db"], False)
