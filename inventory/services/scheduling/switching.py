"""What a failover records as it switches a group of hosts to their warm copies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import prefetch_related_objects
from django.utils import timezone

from inventory import events
from inventory.base.errors import WrongKey
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.base.row_locks import try_lock_hosts
from inventory.models import (
    Batch,
    BatchItem,
    Host,
    HostArchive,
    Ironic,
    Operation,
    OperationState,
    Step,
    StepState,
    WarmCopy,
)
from inventory.nodes.node_fields import Node, observed_fields
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS, RECOVERY_MOVES
from inventory.policy.moves import portability
from inventory.policy.moves.bulk_switch import SWITCHED_BY
from inventory.policy.moves.warm_copies import change_in, current_copies
from inventory.policy.refusals import state_refusal
from inventory.policy.restore_pause import is_paused, uncompared_ironics
from inventory.policy.steps import STEPS, SWITCH_COPIES
from inventory.services.batches.batch_queries import locked_batch, unstarted
from inventory.services.failover.evacuation import was_caught_at_work
from inventory.services.hosts import ownership
from inventory.services.hosts.host_records import lock_hosts
from inventory.services.operations import progress
from inventory.services.operations.operation_queries import locked_operation, step_of
from inventory.services.operations.operation_requests import queue_timeout
from inventory.services.scheduling.capacity import Capacity

# A group's hosts stay locked while it is committed, and admission waits.
LARGEST_GROUP = 25
_RELEASE = "release"


@dataclass(frozen=True)
class Switch:
    """A host that its standby now owns, and whose node there is still a copy."""

    host: Host
    archive: HostArchive
    node: Node
    move: Operation

    @property
    def step(self) -> Step:
        return step_of(self.move, _RELEASE)


class CannotSwitch(Exception):
    """No more hosts can be switched in bulk. The text says why."""


def hosts_with_copies(failover: Operation) -> list[UUID]:
    """List the hosts that the records show with a current copy on the failover's target, by name."""
    copies = current_copies().filter(host__ironic=failover.ironic, ironic=failover.target)
    return list(copies.order_by("host__name").values_list("host", flat=True))


def count_switched(failover: Operation) -> int:
    moves = Operation.objects.filter(item__batch__parent=failover, plan__has_key=SWITCHED_BY)
    return moves.filter(state=OperationState.SUCCEEDED).count()


@transaction.atomic
def switch_owners(
    failover: Operation, batch: Batch, host_ids: Sequence[UUID], nodes: Mapping[str, Node]
) -> tuple[list[Switch], int]:
    """Give the target as many of the first hosts as it has free slots for, in one commit.

    Return those that it got, and how many were considered. The others of that number are left to the batch.
    `nodes` is a listing of the target.
    """
    failover, _ = locked_operation(failover.pk)
    progress.require_current(failover, None, step_of(failover, SWITCH_COPIES))
    batch = locked_batch(batch.pk)
    if batch.ending or not batch.is_open:
        raise CannotSwitch("The batch has stopped.")
    if failover.ironic_id in uncompared_ironics():
        raise CannotSwitch(f"{failover.ironic} has not been compared with the restored records.")
    if batch.state != OperationState.RUNNING or is_paused():
        return [], 0
    hold_until_commit(Lock.ADMISSION)
    considered = host_ids[: _free_slots(failover, batch)]
    items = {item.subject_id: item for item in unstarted(batch).filter(host__in=try_lock_hosts(considered))}
    switches = _checked_switches(failover, lock_hosts(items), nodes)
    if switches:
        _commit(failover, switches)
        for switch in switches:
            items[switch.move.subject_id].operation = switch.move
        BatchItem.objects.bulk_update([item for item in items.values() if item.operation_id], ["operation"])
    return switches, len(considered)


def _free_slots(failover: Operation, batch: Batch) -> int:
    assert failover.target
    running = Operation.objects.filter(state=OperationState.RUNNING, kind__in=RECOVERY_MOVES, target=failover.target)
    return max(0, min(LARGEST_GROUP, min(failover.target.max_operations, batch.concurrency) - running.count()))


def _checked_switches(failover: Operation, hosts: list[Host], nodes: Mapping[str, Node]) -> list[Switch]:
    """Apply the checks of a move's request, admission and preflight to locked hosts. Nothing is saved."""
    action, target = ACTIONS[ACTIONS[failover.kind].host_kind], failover.target
    assert target
    # A host that a request waits for goes first, through a move of its own.
    hosts = [host for host in hosts if host.ironic_id == failover.ironic_id and not host.operation_id]
    if hosts and (obstacle := Capacity(holding=()).verdict(action, hosts[0], failover.ironic_id, target.pk).waits_for):
        raise CannotSwitch(obstacle)
    prefetch_related_objects(hosts, "drift")
    prefetch_related_objects([target], "conductors")
    current = current_copies().filter(host__in=hosts, ironic=target).select_for_update(of=["self"])
    copies = {copy.pk: copy for copy in current.order_by("pk")}
    archives = HostArchive.objects.only("snapshot_sealed", "deployment_sealed", "needs").in_bulk(copies)
    switches = []
    for host in hosts:
        copy, archive, node = copies.get(host.pk), archives.get(host.pk), nodes.get(str(host.node_uuid))
        if not (copy and archive and node) or change_in(copy, node) or was_caught_at_work(host):
            continue
        if not _has_readable_secrets(host, archive):
            continue
        if not state_refusal(action, host) and not portability.obstacles(host, archive.needs, target):
            switches.append(Switch(host, archive, node, _move_of(failover, host, copy, target)))
    return switches


def _has_readable_secrets(host: Host, archive: HostArchive) -> bool:
    """Return whether all that the node is given after the commit can be decrypted."""
    try:
        _ = host.bmc_password, archive.snapshot, archive.deployment
    except WrongKey:
        return False
    return True


def _move_of(failover: Operation, host: Host, copy: WarmCopy, target: Ironic) -> Operation:
    """Return the host's move, unsaved, as it stands once the owner has changed."""
    action, now = ACTIONS[ACTIONS[failover.kind].host_kind], timezone.now()
    move = Operation(
        kind=action.kind,
        host=host,
        subject_id=str(host.pk),
        subject_name=host.name,
        site=host.site,
        ironic=failover.ironic,
        target=target,
        plan={SWITCHED_BY: str(failover.pk)},
        params={"target": target.name},
        actor=failover.actor,
        reason=failover.reason,
        state=OperationState.RUNNING,
        epoch=copy.epoch,
        new_epoch=copy.epoch,
        committed=True,
        created_at=now,
        started_at=now,
        expires_at=now + queue_timeout(action),
    )
    switched, releasing = move.loaded_steps = [
        Step(operation=move, position=position, name=name, title=STEPS[name].title, attempts=1, started_at=now)
        for position, name in enumerate(("switch_owner", _RELEASE))
    ]
    switched.state, switched.finished_at = StepState.SUCCEEDED, now
    switched.detail = f"{target} owns the host, at epoch {copy.epoch}, with its warm copy. The BMC was not checked."
    releasing.state = StepState.RUNNING
    releasing.deadline = now + timedelta(seconds=STEPS[_RELEASE].deadline_seconds)
    return move


def _commit(failover: Operation, switches: list[Switch]) -> None:
    assert failover.target
    moves, hosts = [each.move for each in switches], [each.host for each in switches]
    Operation.objects.bulk_create(moves)
    Step.objects.bulk_create(step for move in moves for step in move.timeline)
    WarmCopy.objects.filter(host__in=hosts).delete()
    reason = ACTIONS[moves[0].kind].routing_reason.format(source=failover.ironic, actor=failover.actor)
    for switch in switches:
        host = switch.host
        ownership.transfer(host, failover.target, switch.move.epoch, reason)
        # The node may be in the target's `default_conductor_group`, where the host's next edit must leave it.
        host.conductor_group = host.conductor_group or switch.node["conductor_group"] or ""
        host.operation, host.version = switch.move, host.version + 1
        host.save(force_update=True)
    events.record_many(SYSTEM, "started", moves)
    events.record_many(SYSTEM, "owner_changed", hosts)


@transaction.atomic
def finish_moves(released: Sequence[tuple[Switch, Node, str, str]]) -> None:
    """End the moves whose nodes have been released. Each comes with that node, its step's line and its note."""
    # A host that someone has locked is left to its move's workflow.
    locked = try_lock_hosts([switch.host.pk for switch, *_ in released])
    for switch, node, detail, note in released:
        if switch.host.pk in locked:
            progress.finish_step(str(switch.move.pk), _RELEASE, detail, observed_fields(node), node, note)


@transaction.atomic
def hand_over_moves(failover: Operation) -> None:
    """Have workflows finish the moves that the failover has begun and left open."""
    begun = Operation.objects.filter(state=OperationState.RUNNING, plan__contains={SWITCHED_BY: str(failover.pk)})
    if move_ids := list(begun.select_for_update(no_key=True).values_list("pk", flat=True)):
        Operation.objects.filter(pk__in=move_ids).update(plan={})
        # The step then gets a new deadline, however long the workers were down.
        Step.objects.filter(operation__in=move_ids, state=StepState.RUNNING).update(state=StepState.PENDING)
        notify(Channel.OPERATIONS)
