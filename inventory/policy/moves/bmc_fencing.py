"""The rules of the `bmc` fencing policy, under which each host's move takes the old Ironic's access to its BMC away."""

from django.db.models import QuerySet

from inventory.models import OPEN_STATES, Host, Operation, OperationState, Step, StepState
from inventory.policy.steps import FENCE_BMC

WOULD_WAIT = "It cannot be fenced at its BMC, so in a failover it waits for a person."


def fences_bmcs(failover: Operation) -> bool:
    """Return whether the Ironic had this policy when the failover came to its fence."""
    return bool(failover.plan.get(FENCE_BMC))


def open_bmc_failovers() -> QuerySet[Operation]:
    """Return the open failovers under this policy. Their Ironics must be given no credentials, even if they answer."""
    return Operation.objects.filter(state__in=OPEN_STATES, plan__has_key=FENCE_BMC).exclude(ironic=None)


def known_obstacle(host: Host) -> str:
    """Return why the host cannot be fenced at its BMC, as far as its record shows, or an empty string."""
    if host.bmc is None or not host.has_bmc_credentials:
        return "Ironyard has no address and credentials for its BMC."
    return "Its BMC is reached by IPMI, and Ironyard changes accounts only by Redfish." if host.bmc.is_ipmi else ""


def unfenced_moves(failover: Operation) -> QuerySet[Operation]:
    """Return the moves of a failover that wait for a person because their hosts could not be fenced."""
    if not fences_bmcs(failover) or failover.state != OperationState.RUNNING or failover.ending:
        return Operation.objects.none()
    moves = Operation.objects.filter(item__batch__parent=failover, state=OperationState.WAITING, ending="")
    return moves.filter(steps__name=FENCE_BMC, steps__state=StepState.RUNNING)


def confirmer_of(failover: Operation) -> str:
    """Return who confirmed, for all of the failover's hosts, that the old Ironic has stopped, or an empty string."""
    return Step.objects.values_list("confirmed_by", flat=True).get(operation=failover, name="move_hosts")
