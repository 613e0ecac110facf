"""Failovers that are advanced by hand, stage by stage."""

from inventory.models import Operation
from inventory.services.failover import evacuation
from inventory.services.hosts import ownership
from inventory.services.operations import progress
from tests.support.builders.by_hand import dispatch, run_steps


def at_fence(records, ironic):
    failover = records.request_of("failover", ironic)
    dispatch()
    run_steps(failover, until="fence")
    return failover


def past_fence(failover):
    run_steps(failover, until="interrupt")
    evacuation.interrupt_operations(failover)
    run_steps(failover, until="move_hosts")
    evacuation.open_batch_of(failover)
    dispatch()
    return failover


def move_of(name):
    return Operation.objects.get(subject_name=name, kind__in=["rehome", "restore_node"], finished_at=None)


def switch_owner(name):
    move = move_of(name)
    run_steps(move, until="switch_owner")
    progress.pass_point_of_no_return(
        move.pk, "switch_owner", lambda host: ownership.transfer(host, move.target, move.new_epoch, "")
    )
    return move


def finish_move(name):
    run_steps(switch_owner(name))
    dispatch()
