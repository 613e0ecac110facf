"""Which moves a failover carries out itself, in bulk, by switching to a warm standby's copies.

Each is an ordinary `rehome`, except that it has no workflow. It gets one if the failover leaves it unfinished.
"""

from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from inventory.models import Operation, Step, StepState
from inventory.policy.steps import SWITCH_COPIES

# The plan of such a move has this key, and the failover's id as its value.
SWITCHED_BY = "switched_by"


def _switching_steps() -> QuerySet[Step]:
    return Step.objects.filter(name=SWITCH_COPIES, state=StepState.RUNNING)


def is_switching(failover_id: UUID | None) -> bool:
    return _switching_steps().filter(operation=failover_id).exists()


def run_by_their_failover() -> Q:
    """Match the moves that need no workflow, because their failover is at work on them."""
    switching = _switching_steps().filter(operation__own_batch__items__operation=OuterRef("pk"))
    return Q(plan__has_key=SWITCHED_BY) & Q(Exists(switching))


def was_switched_in_bulk(operation: Operation) -> bool:
    return SWITCHED_BY in operation.plan
