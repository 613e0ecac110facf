"""What the dispatcher reads after each change, to learn which of its loops have anything to do."""

from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from inventory.base.sql import run_sql
from inventory.models import OPEN_STATES, Operation
from inventory.policy.actions import RECOVERY_MOVES, kinds_where
from inventory.policy.kinds import Lane
from inventory.policy.moves.bulk_switch import SWITCHED_BY, run_by_their_failover

_SURVEY = """
    SELECT
        EXISTS (SELECT FROM inventory_batch WHERE state = ANY(%(open)s) AND kind = ANY(%(recoveries)s)),
        EXISTS (SELECT FROM inventory_batch WHERE state = ANY(%(open)s) AND kind != ALL(%(recoveries)s)),
        EXISTS (SELECT FROM inventory_intake),
        ARRAY (SELECT id || '/' || revision FROM inventory_rollout WHERE state = ANY(%(open)s) ORDER BY id)
"""
_WATCHED = """
    SELECT
        id, state, ending, suspended_in, deferred_by_id IS NOT NULL, plan ? %(switched_by)s,
        (SELECT id FROM inventory_batchitem WHERE operation_id = operation.id) IS NOT NULL,
        kind = ANY(%(quick)s) AND note = '' AND created_at > %(since)s
    FROM inventory_operation AS operation
    WHERE state = ANY(%(open)s) OR suspended_in != ''
"""
_AWAITED = """
    SELECT
        host.id,
        coalesce(recovery.target_id, recovery.ironic_id),
        greatest(request.created_at, batch.created_at) > %(since)s
    FROM inventory_operation AS request
    JOIN inventory_operation AS recovery ON recovery.id = request.deferred_by_id
    JOIN inventory_batch AS batch ON batch.parent_id = recovery.id
    JOIN inventory_host AS host ON host.id = request.host_id
    JOIN inventory_operation AS present ON present.id = host.operation_id
    WHERE request.state = ANY(%(open)s) AND present.state != 'waiting'
        AND NOT EXISTS (SELECT FROM inventory_batchitem WHERE operation_id = request.id)
"""
_OPEN = [state.value for state in OPEN_STATES]


class Watched(NamedTuple):
    id: UUID
    state: str
    ending: str
    suspended_in: str
    deferred: bool
    switched_in_bulk: bool
    in_batch: bool
    # Whether it is of the quick lane, has just been requested, and is held up by nothing.
    quick_and_new: bool

    @property
    def urgent(self) -> bool:
        return self.quick_and_new and not self.in_batch


class AwaitedMove(NamedTuple):
    """A single request waits for this host's move, which may not have been created yet."""

    host_id: UUID
    target_id: int
    # Whether the request has just been made, or the moves have just begun.
    urgent: bool


class Survey(NamedTuple):
    recovery_batches: bool
    routine_batches: bool
    intakes: bool
    # It changes when a rollout opens or ends, and with each request of a person for one.
    rollout_revisions: list[str]


def survey() -> Survey:
    return Survey(*run_sql(_SURVEY, {"open": _OPEN, "recoveries": list(RECOVERY_MOVES)})[0])


def watched_operations(urgent_seconds: float = 0) -> list[Watched]:
    """List the open operations, and those that have ended while their workflows were suspended.

    The moves that a failover runs by itself have no workflows, and are left out.
    """
    params = {
        "open": _OPEN,
        "switched_by": SWITCHED_BY,
        "quick": kinds_where(lambda action: action.lane == Lane.QUICK),
        "since": timezone.now() - timedelta(seconds=urgent_seconds),
    }
    watched = [Watched(*row) for row in run_sql(_WATCHED, params)]
    if not (in_bulk := [each.id for each in watched if each.switched_in_bulk]):
        return watched
    left_over = set(Operation.objects.filter(~run_by_their_failover(), pk__in=in_bulk).values_list("pk", flat=True))
    return [each for each in watched if not each.switched_in_bulk or each.id in left_over]


def awaited_moves(urgent_seconds: float) -> list[AwaitedMove]:
    """List the moves that requests wait for, except those that are held up at a fence."""
    since = timezone.now() - timedelta(seconds=urgent_seconds)
    return [AwaitedMove(*row) for row in run_sql(_AWAITED, {"open": _OPEN, "since": since})]
