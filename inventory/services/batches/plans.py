"""Shows what a request would do, with the checks of the request itself. Nothing is stored or sent."""

from typing import Any

from inventory.base.errors import InvalidInput, IronyardError, NotFound
from inventory.models import Role
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS, PUBLIC_ACTIONS, kinds_where
from inventory.policy.host_references import host_ids
from inventory.policy.kinds import Action
from inventory.serializers.base import validate
from inventory.serializers.batches import BatchSerializer
from inventory.serializers.operations import OperationSerializer
from inventory.services.batches.batch_requests import checked_batch
from inventory.services.batches.foreseen_failures import foreseen_failures
from inventory.services.hosts.host_records import get_host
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
        host = get_host(actor, host_ids(actor, [request["host"]], "host")[0])
    except NotFound as missing:
        raise InvalidInput({"host": [missing.detail]}) from None
    actor.require(action.role, host.site)
    params = validate_params(actor, action, request.get("params", {}))
    return checked_plan(actor, action, host, params) | {"host": host.pk}


def plan_batch(actor: Actor, data: Any) -> list[dict[str, Any]]:
    """Return each host's plan or error, as `request_batch` would record them for this data."""
    actor.require_anywhere(Role.OPERATOR)
    request = validate(BatchSerializer, data)
    _planned_action(request["kind"])
    _, _, verdicts = checked_batch(actor, request)
    return [
        ({"error": verdict} if isinstance(verdict, IronyardError) else verdict) | {"host": host.pk}
        for host, verdict in verdicts.items()
    ]


def dry_run_batch(actor: Actor, data: Any) -> dict[str, Any]:
    """Return the hosts of a batch of any kind, with the refusals that it would meet at once or on reaching a host."""
    actor.require_anywhere(Role.OPERATOR)
    action, params, verdicts = checked_batch(actor, validate(BatchSerializer, data))
    accepted = [host for host, verdict in verdicts.items() if not isinstance(verdict, IronyardError)]
    failures, rows = foreseen_failures(action, accepted, params), []
    for host, verdict in verdicts.items():
        row: dict[str, Any] = {"host": host.pk, "name": host.name, "site": host.site.name, "error": None, "plan": None}
        if isinstance(verdict, IronyardError):
            row["error"] = verdict
        elif host.pk in failures:
            row["error"] = failures[host.pk]
        elif action.freeze:
            row["plan"] = verdict | {"host": host.pk}
        rows.append(row)
    return {"kind": action.kind, "hosts": rows, "refusals": [row for row in rows if row["error"]]}
