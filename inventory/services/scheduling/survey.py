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
        id, state, ending, suspended_in, plan ? %(switched_by)s,
        kind = ANY(%(quick)s) AND note = '' AND created_at > %(since)s
            AND (SELECT id FROM inventory_batchitem WHERE operation_id = operation.id) IS NULL
    FROM inventory_operation AS operation
    WHERE state = ANY(%(open)s) OR suspended_in != ''
"""
_OPEN = [state.value for state in OPEN_STATES]


class Watched(NamedTuple):
    id: UUID
    state: str
    ending: str
    suspended_in: str
    switched_in_bulk: bool
    # Whether it is a single request of the quick lane that has just been made, and that nothing holds up.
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
