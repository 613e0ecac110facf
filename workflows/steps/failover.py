"""The steps of a drain, a failover and a recovery. A batch gives each host an operation of its own."""

import requests

from inventory.base.connections import release_connection
from inventory.base.errors import OperationFailed
from inventory.models import Batch, Fencing, OperationState
from inventory.policy.actions import ACTIONS
from inventory.policy.moves.bmc_fencing import fences_bmcs
from inventory.policy.routing import unavailable
from inventory.services.failover import evacuation, fence_accounts
from workflows.ironic.errors import Unavailable, error_through
from workflows.links.link import link_to
from workflows.links.sessions import session_through
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

FENCING_TIMEOUT = 60
NAMED_IN_A_NOTE = 20


@runs_step("check_standby")
def check_standby(run: StepRun) -> str:
    if obstacle := unavailable(run.ironic):
        raise Pending(f"{run.ironic} {obstacle}.", seconds=1)
    return f"{run.ironic} is up."


@runs_step("fence")
def fence(run: StepRun) -> str:
    """Make sure that the old Ironic has stopped. Unreachable is not stopped, and a running one powers machines off."""
    ironic = run.ironic
    if ACTIONS[run.operation.kind].rebuilds_in_place:
        return _fence_former_urls(run)
    if not ironic.former_urls:
        return _fence_by_policy(run)
    # After a change of URL or proxy, another machine may answer at a BMC's address, so no BMC is called.
    if ironic.fencing in (Fencing.MANUAL, Fencing.BMC):
        return _fence_former_urls(run, also=(ironic.url,))
    return f"{_fence_former_urls(run)} {_fence_by_policy(run)}"


def _fence_by_policy(run: StepRun) -> str:
    ironic = run.ironic
    if ironic.fencing == Fencing.PASSIVE:
        return f"{ironic} is declared passive: it forces no power state, and no timer of its acts on a machine."
    if ironic.fencing == Fencing.WEBHOOK:
        return _call_webhook(run)
    if ironic.fencing == Fencing.BMC:
        evacuation.require_bmc_fences(run.operation)
        return (
            "Each host is fenced at its BMC before it moves. That stops neither an agent that is already writing, "
            f"nor the PXE service of {ironic}."
        )
    person = run.require_confirmation(
        f"Confirm that every process of {ironic} is stopped, and will not start again before you say so. If it "
        "is only cut off from Ironyard, it can still power off running hosts."
    )
    return f"{person} confirmed that {ironic} is stopped."


def _fence_former_urls(run: StepRun, also: tuple[str, ...] = ()) -> str:
    """Ask a person under every policy, because the policy describes the Ironic at the present URL."""
    if not (urls := " and ".join([*run.ironic.former_urls, *also])):
        return "Its nodes have been seen at the present URL, so it is the same Ironic."
    person = run.require_confirmation(
        f"Confirm that the Ironic at {urls} is stopped for good. Ironyard no longer polls it, and cannot remove its "
        "nodes. If it runs, two Ironics will act on each machine."
    )
    return f"{person} confirmed that the Ironic at {urls} is stopped."


def _call_webhook(run: StepRun) -> str:
    ironic, name = run.ironic, f"the fencing URL of {run.ironic}"
    body = {"ironic": ironic.name, "url": ironic.url, "site": ironic.site.name, "operation": run.id}
    link = link_to(ironic.site)
    run.require_current()
    release_connection()
    try:
        with (
            session_through(link) as session,
            session.post(
                ironic.fencing_url, json=body, timeout=FENCING_TIMEOUT, allow_redirects=False, stream=True
            ) as reply,
        ):
            status = reply.status_code
    except requests.RequestException as error:
        raise error_through(link, name, error, FENCING_TIMEOUT) from None
    if not 200 <= status < 300:
        raise Unavailable(f"No host was moved, because {name} answered HTTP {status}.", may_have_acted=True)
    return f"The fencing URL answered HTTP {status}."


@runs_step("interrupt")
def interrupt(run: StepRun) -> str:
    run.require_current()
    closed = evacuation.interrupt_operations(run.operation)
    return f"{closed} closed, with no undo." if closed else "None was open."


def begin_moves(run: StepRun) -> Batch:
    """Return the batch of a drain or a failover. The first call opens it, and closes the source to new hosts."""
    if batch := _batch(run):
        return batch
    assert run.operation.ironic
    run.require_current()
    evacuation.hand_over_intake(run.operation.ironic, run.operation.target)
    return evacuation.open_batch_of(run.operation)


@runs_step("move_hosts")
def move_hosts(run: StepRun) -> str:
    source = run.operation.ironic
    assert source
    batch = begin_moves(run)
    detail = _outcome(run, batch, "moved")
    if fences_bmcs(run.operation):
        run.note += (
            " Each host that was fenced has new BMC credentials, and its old ones work for nobody. Take a backup, "
            "since earlier ones lack the new passwords."
        )
        if lockable := fence_accounts.count_lockable_accounts(run.operation):
            run.note += f" Stop {source} now. BMC accounts that it can lock by trying their old passwords: {lockable}."
    if watched := source.hosts.filter(managed=False).count():
        run.note += f" Nodes that are only watched stay in {source}: {watched}."
    if (
        arrived := source.hosts.filter(managed=True)
        .exclude(pk__in=batch.items.exclude(host=None).values("host"))
        .count()
    ):
        left = f"Hosts that came to {source} meanwhile are still there: {arrived}."
        # A drained Ironic still runs, and someone moved these hosts there on purpose.
        if ACTIONS[run.operation.kind].abandons_source:
            raise OperationFailed(f"{detail} {left} Retry takes them.", code="hosts_left")
        run.note += f" {left}"
    run.note = run.note.strip()
    return detail


@runs_step("restore_hosts")
def restore_hosts(run: StepRun) -> str:
    if not (batch := _batch(run)):
        ours = {str(uuid) for uuid in run.ironic.hosts.filter(managed=True).values_list("node_uuid", flat=True)}
        missing = ours - run.client.nodes(("uuid", "provision_state")).keys()
        # The copy that a failed attempt left has the node's UUID, and is not the host's node.
        given_up = run.ironic.tombstones.filter(abandoned=True, cleared_at=None).values_list("node_uuid", "epoch")
        epochs = dict(run.ironic.hosts.values_list("node_uuid", "epoch"))
        missing |= ours & {str(uuid) for uuid, epoch in given_up if epoch > epochs.get(uuid, epoch)}
        run.require_current()
        batch = evacuation.open_batch_of(run.operation, missing)
    return _outcome(run, batch, "recovered")


def _batch(run: StepRun) -> Batch | None:
    return Batch.objects.filter(parent=run.operation).first()


def _outcome(run: StepRun, batch: Batch, verb: str) -> str:
    done, total = batch.counts[OperationState.SUCCEEDED], sum(batch.counts.values())
    tally = f"{done} of {total} {verb}."
    if batch.is_open:
        raise Pending(f"{tally} {batch.note}".strip(), seconds=run.timings.batch_poll)
    if done < total:
        left = list(batch.items.exclude(state=OperationState.SUCCEEDED).order_by("id")[:NAMED_IN_A_NOTE])
        names = ", ".join(item.subject_name for item in left) + (" and more" if total - done > len(left) else "")
        run.note = f"Not {verb}: {names}. The first says: {left[0].error_detail} Batch {batch.pk} has each cause."
        raise OperationFailed(f"{tally} {run.note} Retry takes the hosts that are left.", code="hosts_left")
    return tally


@runs_step("stop_batch")
def stop_batch(run: StepRun) -> str:
    """Wait while the feed cancels this operation's batch. Hosts that have moved stay where they are."""
    batch = _batch(run)
    if batch and (batch.counts[OperationState.QUEUED] or batch.counts[OperationState.RUNNING]):
        raise Pending("Waiting for the moves under way to finish or roll back.", seconds=run.timings.batch_poll)
    return f"{batch.counts[OperationState.SUCCEEDED] if batch else 0} had finished, and stay so."
