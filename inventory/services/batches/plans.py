"""Shows what a request would do, with the checks of the request itself. Nothing is stored or sent."""

from typing import Any

from inventory.base.errors import InvalidInput, IronyardError, NotFound
from inventory.models import Role
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS, PUBLIC_ACTIONS, kinds_where
from inventory.policy.kinds import Action
from inventory.serializers.base import validate
from inventory.serializers.batches import BatchSerializer
from inventory.serializers.operations import OperationSerializer
from inventory.services.batches.batch_requests import plans_or_refusals
from inventory.services.hosts.host_records import find_hosts, get_host
from inventory.services.operations.operation_requests import checked_plan, validate_params


def _planned_action(kind: str) -> Action:
    if not ACTIONS[kind].freeze:
        planned = kinds_where(lambda action: action.freeze, PUBLIC_ACTIONS)
        raise InvalidInput({"kind": [f"{kind} has no plan. Use one of {', '.join(planned)}."]})
    return ACTIONS[kind]


def plan_operation(actor: Actor, data: Any) -> dict[str, Any]:
    """Return the plan that `request_operation` would accept for this data, or raise its refusal."""
    actor.require_anywhere(Role.OPERATOR)
    request = validate(OperationSerializer, data)
    action = _planned_action(request["kind"])
    try:
        host = get_host(actor, request["host"])
    except NotFound as missing:
        raise InvalidInput({"host": [missing.detail]}) from None
    actor.require(action.role, host.site)
    params = validate_params(actor, action, request.get("params", {}))
    return checked_plan(actor, action, host, params) | {"host": host.pk}


def plan_batch(actor: Actor, data: Any) -> list[dict[str, Any]]:
    """Return each host's plan or error, as `request_batch` would record them for this data."""
    actor.require_anywhere(Role.OPERATOR)
    request = validate(BatchSerializer, data)
    action, hosts = _planned_action(request["kind"]), find_hosts(actor, request["hosts"])
    for site in {host.site for host in hosts}:
        actor.require(action.role, site)
    params = validate_params(actor, action, request.get("params", {}))
    verdicts = plans_or_refusals(actor, action, hosts, params, one_at_a_time=request["concurrency"] == 1)
    return [
        ({"error": verdict} if isinstance(verdict, IronyardError) else verdict) | {"host": host.pk}
        for host, verdict in zip(hosts, verdicts, strict=True)
    ]
