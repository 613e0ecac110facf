"""The steps of a cluster's operations. Each has a batch give its hosts operations of their own."""

from datetime import UTC, datetime, timedelta

from django.utils import timezone

from inventory.base.errors import OperationFailed
from inventory.models import OPEN_STATES, Batch, ClusterState, OperationState
from inventory.services.batches import cluster_phases
from inventory.workload.waits import wait_of
from workflows.steps import failover
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

# The cluster's state once the step is done.
_STATES = {
    "provision_control_plane": ClusterState.RUNNING,
    "provision_workers": ClusterState.RUNNING,
    "stop_control_plane": ClusterState.STOPPED,
    "start_control_plane": ClusterState.RUNNING,
    "start_workers": ClusterState.RUNNING,
}
# One dead machine must not keep a cluster from stopping before the power goes, or from starting after.
_CARRIES_ON = ("stop_workers", "stop_control_plane", "start_control_plane")
# Less than the hour within which the next step's batch must start.
NODES_TIMEOUT = timedelta(minutes=45)
NODES_POLL_SECONDS = 2


@runs_step(*cluster_phases.PHASES)
def run_phase(run: StepRun) -> str:
    batch = Batch.objects.filter(cluster_operation=run.operation, step=run.name).first()
    if batch is None:
        run.require_current()
        batch = cluster_phases.batch_of(run.id, run.name)
    detail = _outcome(run, batch) if batch else "No machine needs it."
    if run.name in _STATES and (batch or run.name == "stop_control_plane"):
        cluster_phases.set_state(run.id, _STATES[run.name])
    if run.name in ("stop_control_plane", "start_workers"):
        _require_all_done(run)
    return _with_nodes_ready(run, detail, (batch and batch.finished_at) or run.step.started_at or run.polled_at)


def _with_nodes_ready(run: StepRun, detail: str, since: datetime) -> str:
    if not (wait := wait_of(run.operation, run.name, since)):
        return detail
    if not wait.obstacles:
        return f"{detail} {wait.goal} Ready."
    deadline = since + NODES_TIMEOUT
    if timezone.now() >= deadline:
        minutes = NODES_TIMEOUT // timedelta(minutes=1)
        raise OperationFailed(
            f"It waited {minutes} minutes for {wait.goal} to be Ready. {wait.obstacles} {wait.way_out}",
            code="nodes_not_ready",
        )
    waiting = f"Waiting until {deadline.astimezone(UTC):%H:%M} UTC for {wait.goal} to be Ready."
    raise Pending(f"{detail} {waiting} {wait.obstacles}", seconds=NODES_POLL_SECONDS)


def _outcome(run: StepRun, batch: Batch) -> str:
    done, total = batch.counts[OperationState.SUCCEEDED], sum(batch.counts.values())
    tally = f"{done} of {total} done."
    if batch.is_open:
        raise Pending(f"{tally} {batch.note}".strip(), seconds=run.timings.batch_poll)
    if done < total and not _may_go_on(run, batch, done, total):
        raise OperationFailed(f"{tally} {_left_behind(batch)}", code="machines_left")
    return tally if done == total else f"{tally} {_left_behind(batch)}"


def _may_go_on(run: StepRun, batch: Batch, done: int, total: int) -> bool:
    if batch.ending == OperationState.CANCELLED or run.name not in _CARRIES_ON:
        return False
    if run.name == "stop_workers":
        return bool(run.params.get("force"))
    return done > total // 2


def _require_all_done(run: StepRun) -> None:
    for batch in run.operation.cluster_batches.exclude(state=OperationState.SUCCEEDED):
        raise OperationFailed(f"The rest is done. {_left_behind(batch)}", code="machines_left")


def _left_behind(batch: Batch) -> str:
    left = batch.items.exclude(state=OperationState.SUCCEEDED).order_by("id")
    named = list(left[: failover.NAMED_IN_A_NOTE])
    names = ", ".join(item.subject_name for item in named) + (" and more" if left.count() > len(named) else "")
    return f"Not done: {names}. The first says: {named[0].error_detail} Batch {batch.pk} has each cause."


@runs_step("release_machines")
def release_machines(run: StepRun) -> str:
    run.require_current()
    released = cluster_phases.release_machines(run.id)
    return f"{released} left the cluster." if released else "No machine leaves."


@runs_step("halt_machines")
def halt_machines(run: StepRun) -> str:
    """Wait while the feed cancels this operation's batches. Machines that are done stay as they are."""
    for batch in run.operation.cluster_batches.filter(state__in=OPEN_STATES):
        if batch.counts[OperationState.QUEUED] or batch.counts[OperationState.RUNNING]:
            raise Pending("Waiting for the machines' operations to end.", seconds=run.timings.batch_poll)
    return "Machines that were done stay so."
