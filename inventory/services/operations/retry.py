"""Retrying requests a new operation with the parameters of a failed or cancelled one."""

from uuid import UUID

from django.db import transaction

from inventory.base.errors import Conflict
from inventory.models import Operation, OperationState
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.kinds import Action, Params
from inventory.services.operations.operation_requests import get_operation, request_operation


def escalation_refusal(action: Action, first: Params, again: Params) -> Conflict | None:
    """Refuse a retry whose plan does more harm than the first. That is empty if a batch refused the host."""
    if action.erases(again) and not action.erases(first):
        harm = "erase disks"
    elif first and _reboots_a_system(again) and not _reboots_a_system(first):
        harm = "reboot a running system"
    else:
        return None
    return Conflict(f"This would now {harm}, which the first request did not. Ask for it anew.", code="plan_changed")


def _reboots_a_system(plan: Params) -> bool:
    return bool(plan.get("running") and plan.get("reboots"))


def retry_refusal(operation: Operation) -> Conflict | None:
    if operation.state not in (OperationState.FAILED, OperationState.CANCELLED):
        return Conflict("Only a failed or cancelled operation can be retried.", code="wrong_state")
    if operation.subject_type == "cluster" and not operation.cluster_id:
        return Conflict("Its cluster has been deleted.", code="wrong_state")
    if ACTIONS[operation.kind].internal:
        return Conflict(
            "Ask for the failover or the recovery again. It takes only the hosts that are left.", code="wrong_state"
        )
    return None


@transaction.atomic
def retry_operation(actor: Actor, operation_id: UUID | str, *, key: str | None = None) -> Operation:
    """Ask again for what a failed or cancelled operation asked, with its user data and today's image."""
    operation = get_operation(actor, operation_id)
    if refused := retry_refusal(operation):
        raise refused
    params = operation.params | operation.secret_params.get("params", {})
    request = {"kind": operation.kind, operation.subject_type: operation.subject_id, "params": params}
    again = request_operation(actor, request, key=key)
    if any(set(again.plan.get(part, [])) - set(operation.plan.get(part, [])) for part in ("provision", "release")):
        raise Conflict(
            "The cluster has changed, so this would now touch other hosts. Ask for it anew.", code="plan_changed"
        )
    if refused := escalation_refusal(ACTIONS[operation.kind], operation.plan, again.plan):
        raise refused
    return again
