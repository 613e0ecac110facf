"""The steps of a drain, a failover and a recovery. A batch gives each host an operation of its own."""

import requests

from inventory.connections import release_connection
from inventory.errors import OperationFailed
from inventory.models import Batch, Fencing, OperationState
from inventory.routing import unavailable
from inventory.services import takeover
from workflows.activities.step_run import NeedsPerson, Pending, StepRun
from workflows.ironic.errors import Unavailable, error_of_transport

FENCING_TIMEOUT = 60
BATCH_LOOK_SECONDS = 0.5
NAMED_IN_A_NOTE = 20


def check_standby(run: StepRun) -> str:
    if obstacle := unavailable(run.ironic):
        raise Pending(f"{run.ironic} {obstacle}.", seconds=1)
    return f"{run.ironic} is up."


def fence(run: StepRun) -> str:
    """Unreachable does not mean stopped, and a running Ironic powers machines off by itself."""
    ironic = run.ironic
    if ironic.fencing == Fencing.PASSIVE:
        return f"{ironic} is declared passive: it forces no power state and has no wait timeouts."
    if ironic.fencing == Fencing.WEBHOOK:
        return _call_webhook(run)
    if not run.operation.confirmed_by:
        raise NeedsPerson(
            f"Confirm that every process of {ironic} is stopped, and will not start again before you say so. If it "
            "is only cut off from Ironyard, it can still power off running hosts."
        )
    return f"{run.operation.confirmed_by} confirmed that {ironic} is stopped."


def _call_webhook(run: StepRun) -> str:
    ironic, name = run.ironic, f"the fencing URL of {run.ironic}"
    body = {"ironic": ironic.name, "url": ironic.url, "site": ironic.site.name, "operation": run.id}
    run.require_current()
    release_connection()
    try:
        with requests.post(
            ironic.fencing_url, json=body, timeout=FENCING_TIMEOUT, allow_redirects=False, stream=True
        ) as reply:
            status = reply.status_code
    except requests.RequestException as error:
        raise error_of_transport(name, error, FENCING_TIMEOUT) from None
    if not 200 <= status < 300:
        raise Unavailable(f"No host was moved, because {name} answered HTTP {status}.", may_have_acted=True)
    return f"The fencing URL answered HTTP {status}."


def interrupt(run: StepRun) -> str:
    run.require_current()
    closed = takeover.interrupt_operations(run.operation)
    return f"{closed} closed, with no undo." if closed else "None was open."


def move_hosts(run: StepRun) -> str:
    source = run.operation.ironic
    assert source
    if not (batch := _batch(run)):
        run.require_current()
        takeover.hand_over_intake(source, run.operation.target)
        batch = takeover.open_batch_of(run.operation)
    # A failover does what it can. A drain promises an empty Ironic.
    detail = _outcome(run, batch, "moved", partly_will_do=run.operation.kind == "failover")
    if watched := source.hosts.filter(managed=False).count():
        run.note += f" Nodes that are only watched stay in {source}: {watched}."
    if (
        arrived := source.hosts.filter(managed=True)
        .exclude(pk__in=batch.items.exclude(host=None).values("host"))
        .count()
    ):
        run.note += f" Hosts that came to {source} meanwhile are still there: {arrived}."
    run.note = run.note.strip()
    return detail


def restore_hosts(run: StepRun) -> str:
    if not (batch := _batch(run)):
        ours = {str(uuid) for uuid in run.ironic.hosts.filter(managed=True).values_list("node_uuid", flat=True)}
        missing = ours - run.client.nodes(("uuid", "provision_state")).keys()
        run.require_current()
        batch = takeover.open_batch_of(run.operation, missing)
    return _outcome(run, batch, "recovered", partly_will_do=True)


def _batch(run: StepRun) -> Batch | None:
    return Batch.objects.filter(parent=run.operation).first()


def _outcome(run: StepRun, batch: Batch, verb: str, *, partly_will_do: bool) -> str:
    done, total = batch.counts[OperationState.SUCCEEDED], sum(batch.counts.values())
    tally = f"{done} of {total} {verb}."
    if batch.is_open:
        raise Pending(f"{tally} {batch.note}".strip(), seconds=BATCH_LOOK_SECONDS)
    if done < total:
        left = list(batch.items.exclude(state=OperationState.SUCCEEDED).order_by("id")[:NAMED_IN_A_NOTE])
        names = ", ".join(item.subject_name for item in left) + (" and more" if total - done > len(left) else "")
        run.note = f"Not {verb}: {names}. The first says: {left[0].error_detail} Batch {batch.pk} has each cause."
        if not (partly_will_do and done) or batch.ending:
            raise OperationFailed(f"{tally} {run.note}", code="hosts_left")
    return tally


def stop_batch(run: StepRun) -> str:
    """The feed cancels the batch of an operation that is ending. Hosts that have moved stay where they are."""
    batch = _batch(run)
    if batch and (batch.counts[OperationState.QUEUED] or batch.counts[OperationState.RUNNING]):
        raise Pending("Waiting for the moves under way to finish or roll back.", seconds=BATCH_LOOK_SECONDS)
    return f"{batch.counts[OperationState.SUCCEEDED] if batch else 0} had finished, and stay so."
