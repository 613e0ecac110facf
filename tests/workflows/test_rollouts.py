"""A rollout's workflow on the real Temporal, with scripted steps."""

from datetime import UTC, datetime

import pytest

from inventory.base.errors import Conflict
from inventory.models import Event, Host, Operation, Rollout, Wave
from inventory.policy.access import SYSTEM
from inventory.services.backup.restores import begin_restore
from inventory.services.hosts import ownership
from inventory.services.operations import progress as operation_progress
from inventory.services.operations.confirm import confirm_operation
from inventory.services.rollouts import progress
from inventory.services.rollouts import rollout_requests as requests
from tests.support.builders.clustered import as_running, hosts_of
from tests.support.proxy import Proxy
from tests.support.rollouts import closed_window
from tests.support.waiting import wait_for
from tests.workflows import workload_cluster
from tests.workflows.pods import Pods
from workflows.workload.reconcile import NODES


def signal(rolling, rollout, name):
    rolling.workflow(rollout, lambda workflow: workflow.signal(name))


def test_a_rollout_goes_rack_by_rack_and_its_history_has_nothing_for_a_host(rolling):
    hosts = rolling.hosts("a1", "a2", "b1", "b2", "b3")
    rollout = rolling.start(hosts, max_unavailable=2)

    ended = rolling.reaches(rollout, "succeeded")

    assert rolling.rebooted[:2] == ["a1", "a2"] and sorted(rolling.rebooted[2:]) == ["b1", "b2", "b3"]
    assert (ended.counts["succeeded"], ended.note) == (5, "")
    assert list(ended.waves.values_list("state", "stage")) == [("succeeded", "done")] * 3
    assert [wave.timed_hosts for wave in ended.shown_waves] == [1, 1, 3]
    assert rolling.final_status(rollout) == "COMPLETED"
    wave = ["begin_wave", "run_wave", "check_gate", "finish_wave"]
    assert rolling.activities(rollout) == [*wave * 3, "begin_wave", "end_rollout"]
    assert not any(str(host.pk).encode() in rolling.history(rollout) for host in hosts)

    def count(query):
        return rolling.scripted.temporal(lambda client: client.count_workflows(query)).count

    wait_for(lambda: count(f"Parent='{rollout.pk}'") == 5)
    assert count(f"WorkflowId='{rollout.workflow_id}' AND WorkflowType='rollout' AND Kind='power' AND Site='ams'") == 1


@pytest.mark.timings(rollout_history_events=20)
def test_it_continues_as_new_in_a_wait_and_no_signal_approves_a_wave(rolling):
    rollout = rolling.start(rolling.hosts("a1", "b1"), approve="canary")
    rolling.reaches(rollout, "waiting", "approval")
    assert "Confirm the rollout" in rolling.sleeps_in(rollout, "finish_wave")["waits_for"]

    for name in ("rollout_changed", "resume", "rollout_changed", "rollout_changed"):
        signal(rolling, rollout, name)
        rolling.sleeps_in(rollout, "finish_wave")
    assert rolling.reaches(rollout, "waiting", "approval") and rolling.rebooted == ["a1"]

    requests.confirm_rollout(SYSTEM, rollout.pk)
    rolling.reaches(rollout, "succeeded")
    assert rolling.rebooted == ["a1", "b1"]
    runs = rolling.runs(rollout)
    assert len(runs) > 2 and max(len(run.events) for run in runs) < 80


def test_the_soak_is_a_timer_and_what_fails_during_it_fails_the_gate(rolling):
    rollout = rolling.start(rolling.hosts("a1", "b1"), soak_seconds=3600)
    rolling.reaches(rollout, "running", "soak")
    rolling.sleeps_in(rollout, "soak_wave")
    timers = [event.timer_started_event_attributes for event in rolling.runs(rollout)[-1].events]
    assert 3000 < max(timer.start_to_fire_timeout.seconds for timer in timers) <= 3600

    Host.objects.filter(name="a1").update(power="off")
    Wave.objects.update(soak_until=datetime.now(UTC))
    signal(rolling, rollout, "rollout_changed")
    assert "a1" in rolling.reaches(rollout, "waiting", "gate_failed").note
    assert rolling.rebooted == ["a1"]

    Host.objects.filter(name="a1").update(power="on")
    requests.resume_rollout(SYSTEM, rollout.pk)
    rolling.reaches(rollout, "succeeded")


def test_rule_6_a_failed_http_check_pauses_it_and_no_secret_reaches_temporal(rolling, request):
    service = Proxy(upstream=None)
    request.addfinalizer(service.close)
    service.meddle = lambda call: (503, b"marker-body")
    rollout = rolling.start(
        rolling.hosts("a1"),
        kind="rebuild",
        params={"image": "os", "user_data": "marker-data"},
        http_check={"url": f"{service.url}/health?token=marker-token"},
    )
    assert "HTTP 503" in rolling.reaches(rollout, "waiting", "gate_failed").note

    service.meddle = lambda call: (200, b"")
    requests.resume_rollout(SYSTEM, rollout.pk)

    assert rolling.reaches(rollout, "succeeded").secret_params == {}
    assert rolling.final_status(rollout) == "COMPLETED"
    history = rolling.history(rollout)
    assert b"HTTP 503" in history and b"marker-" not in history


def test_a_failed_canary_stops_it_until_the_host_is_retried(rolling):
    rolling.failing.add("a1")
    rollout = rolling.start(rolling.hosts("a1", "b1"))

    assert "a1 failed: The BMC refused." in rolling.reaches(rollout, "waiting", "too_many_failures").note
    requests.resume_rollout(SYSTEM, rollout.pk)
    rolling.reaches(rollout, "waiting", "gate_failed")
    assert rolling.polls == {"a1": 1}

    rolling.failing.clear()
    requests.retry_failed(SYSTEM, rollout.pk)
    rolling.reaches(rollout, "succeeded")
    assert rolling.rebooted == ["a1", "b1"]


def test_a_rollout_that_ended_with_a_failure_gets_a_new_run_for_its_retry(rolling):
    rolling.failing.add("a1")
    rollout = rolling.start(rolling.hosts("a1", "b1"), canary=0, max_failures=1, max_unavailable=2)
    rolling.reaches(rollout, "failed")
    assert rolling.final_status(rollout) == "FAILED"

    rolling.failing.clear()
    requests.retry_failed(SYSTEM, rollout.pk)
    ended = rolling.reaches(rollout, "succeeded")
    assert rolling.rebooted == ["b1", "a1"]
    assert list(ended.waves.values_list("state", flat=True)) == ["succeeded"] * 2


def test_pause_resume_and_cancel_in_temporal_show_in_the_row(rolling):
    rolling.held |= {"a1", "a2"}
    rollout = rolling.start(rolling.hosts("a1", "a2", "a3"), canary=0)
    wait_for(lambda: rolling.polls["a1"])

    signal(rolling, rollout, "pause")
    assert rolling.reaches(rollout, "waiting", "paused").note == "(temporal) paused it."
    rolling.held.remove("a1")
    rolling.sleeps_in(rollout, "run_wave")
    assert rolling.states(rollout) == {"a1": "succeeded", "a2": "queued", "a3": "queued"}

    signal(rolling, rollout, "resume")
    wait_for(lambda: rolling.polls["a2"])
    rolling.workflow(rollout, lambda workflow: workflow.cancel())

    assert rolling.reaches(rollout, "cancelled").cancelled_by == "(temporal)"
    assert rolling.states(rollout) == {"a1": "succeeded", "a2": "cancelled", "a3": "cancelled"}
    assert rolling.final_status(rollout) == "CANCELED"
    asked = Event.objects.filter(object="rollout", actor="(temporal)").order_by("pk").values_list("type", flat=True)
    assert list(asked) == ["rollout.paused", "rollout.resumed", "rollout.cancelling"]


def test_rule_7_a_terminated_workflow_fails_its_rollout_and_starts_no_other_host(rolling):
    rolling.held.add("a1")
    rollout = rolling.start(rolling.hosts("a1", "a2"))
    wait_for(lambda: rolling.polls["a1"])

    rolling.workflow(rollout, lambda workflow: workflow.terminate())

    assert "terminated in Temporal" in rolling.reaches(rollout, "failed").note
    assert rolling.states(rollout) == {"a1": "cancelled", "a2": "cancelled"}
    assert list(Operation.objects.values_list("state", flat=True)) == ["cancelled"]
    with pytest.raises(Conflict, match="was stopped"):
        requests.retry_failed(SYSTEM, rollout.pk)


def test_rule_1_a_restore_ends_the_workflow_that_waits(rolling):
    rollout = rolling.start(rolling.hosts("a1"), window=closed_window())
    rolling.reaches(rollout, "running", "window")
    assert "change window" in rolling.sleeps_in(rollout, "run_wave")["waits_for"]

    begin_restore(datetime.now(UTC))

    assert rolling.final_status(rollout) == "FAILED"
    assert not Operation.objects.exists()


def test_a_node_is_drained_first_and_uncordoned_on_a_pause_and_on_a_cancel(rolling, kube, monkeypatch, request):
    monkeypatch.setattr(workload_cluster, "Records", lambda: rolling.scripted.records)
    workload, pods = workload_cluster.Workload(kube), Pods(kube)
    request.addfinalizer(pods.close)
    (host,) = hosts_of(cluster := as_running(workload.cluster(control_plane=1, workers=1)), "worker")
    for each in cluster.hosts.all():
        kube.create(NODES, {"metadata": {"name": each.name, "labels": {"kubernetes.io/os": "linux"}}})
        workload.report(each.name)
    pods.run("db", host.name)
    pods.budget("quorum", "db")
    rolling.held.add(host.name)

    rollout = rolling.start([host])
    wait_for(Rollout.objects.filter(waits_for="drain", note__contains="disruption budget quorum").exists)
    assert (pods.cordoned(), pods.names()) == ([host.name], ["db"])

    requests.pause_rollout(SYSTEM, rollout.pk)
    rolling.sleeps_in(rollout, "run_wave")
    assert (pods.cordoned(), rolling.states(rollout)) == ([], {host.name: "queued"})
    assert not Operation.objects.exists()

    pods.allow("quorum", 1)
    requests.resume_rollout(SYSTEM, rollout.pk)
    wait_for(lambda: rolling.polls[host.name])
    assert (pods.cordoned(), pods.names()) == ([host.name], [])

    requests.cancel_rollout(SYSTEM, rollout.pk)
    rolling.reaches(rollout, "cancelled")
    assert (pods.cordoned(), rolling.final_status(rollout)) == ([], "CANCELED")


def test_rule_3_no_host_is_lost_or_repeated_when_the_worker_stops_or_temporal_loses_the_workflow(rolling, monkeypatch):
    rolling.held.add("a1")
    rollout = rolling.start(rolling.hosts("a1", "a2", "b1"), canary=0, approve="each_wave")
    wait_for(lambda: rolling.polls["a1"])
    rolling.scripted.worker.stop()
    rolling.held.clear()
    rolling.scripted.worker.start()
    rolling.reaches(rollout, "waiting", "approval")

    # No workflow has the new id, as if Temporal had started afresh.
    rolling.sleeps_in(rollout, "finish_wave")
    old = rollout.workflow_id
    monkeypatch.setattr(Rollout, "workflow_id", f"{old}-afresh")
    requests.confirm_rollout(SYSTEM, rollout.pk)

    rolling.reaches(rollout, "succeeded")
    assert rolling.rebooted == ["a1", "a2", "b1"]
    assert Operation.objects.count() == 3


def test_rule_11_a_failover_in_its_midst_goes_first_and_the_rollout_goes_on_at_the_standby(rolling):
    scripted = rolling.scripted
    scripted.script["switch_owner"] = lambda run: operation_progress.pass_point_of_no_return(
        run.id, run.name, lambda host: ownership.transfer(host, run.ironic, run.epoch, "")
    )
    rolling.held.add("b1")
    rollout = rolling.start(rolling.hosts("a1", "b1", "b2"))
    wait_for(lambda: rolling.polls["b1"])

    failover = scripted.reaches(scripted.records.request_of("failover", scripted.main), "waiting")
    confirm_operation(SYSTEM, failover.pk)
    scripted.reaches(failover, "succeeded")

    rolling.reaches(rollout, "waiting", "too_many_failures")
    assert rollout.hosts.get(state="failed").error_code == "interrupted"
    assert rolling.rebooted == ["a1"]
    rolling.held.clear()
    requests.retry_failed(SYSTEM, rollout.pk)
    rolling.reaches(rollout, "succeeded")
    assert rolling.rebooted == ["a1", "b1", "b2"]
    assert Operation.objects.get(kind="power", host__name="b2").ironic.name == "standby"


def test_rule_7_a_stage_that_keeps_breaking_pauses_the_rollout_without_the_errors_text(rolling, monkeypatch):
    def bug(*arguments):
        raise KeyError("marker-secret")

    with monkeypatch.context() as broken:
        broken.setattr(progress, "reach_gate", bug)
        rollout = rolling.start(rolling.hosts("a1"))
        assert rolling.reaches(rollout, "waiting", "paused").note.startswith("Ironyard broke (KeyError)")
    requests.resume_rollout(SYSTEM, rollout.pk)
    rolling.reaches(rollout, "succeeded")
