import json
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.db.models import QuerySet

from console.filters import OPERATION_ORDER, OperationFilters
from console.pages.common.base import Page
from console.pages.common.failure_groups import causes_in
from console.pages.common.listing import ListPage, Menu
from console.queries.quorum_risk import for_people
from console.queries.unfenced_hosts import unfenced_by_cause
from inventory.base.errors import IronyardError
from inventory.models import Batch, Operation, OperationState, Wave
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS, CLUSTER_ACTIONS
from inventory.policy.clusters.quorum import quorum_refusal
from inventory.policy.moves.bulk_switch import was_switched_in_bulk
from inventory.policy.refusals import ironic_refusal, refusal
from inventory.services.batches.batch_requests import visible_batches
from inventory.services.clusters.cluster_requests import cluster_refusal
from inventory.services.failover.drill_results import failures_by_cause
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.ironics.ironic_records import visible_ironics
from inventory.services.operations.cancel import cancel_refusal
from inventory.services.operations.confirm import confirm_refusal
from inventory.services.operations.operation_requests import get_operation, visible_operations
from inventory.services.operations.retry import retry_refusal
from inventory.services.rollouts.rollout_requests import visible_rollouts
from inventory.services.sites import visible_sites

# A failover and the move of one of its hosts have the same title.
KIND_NAMES = {kind: action.title + (" one host" if action.internal else "") for kind, action in ACTIONS.items()}
KIND_NAMES |= {kind: f"{action.title} a {kind.partition('_')[2]}" for kind, action in CLUSTER_ACTIONS.items()}


class OperationList(ListPage):
    template = "console/operations/list.html"
    section = "operations"
    filter_set = OperationFilters
    order = OPERATION_ORDER
    states = OperationState.values

    def visible(self) -> QuerySet[Operation]:
        return visible_operations(self.actor)

    def menus(self) -> list[Menu]:
        return [
            self.menu("kind", "Kind", KIND_NAMES),
            self.menu("site", "Site", visible_sites(self.actor).values_list("name", flat=True)),
            self.menu("ironic", "Ironic", visible_ironics(self.actor).values_list("name", flat=True)),
        ]


class OperationDetail(Page):
    template = "console/operations/detail.html"
    section = "operations"

    def content(self) -> dict[str, Any]:
        operation = get_operation(self.actor, self.kwargs["id"])
        steps = operation.steps.all()
        params = operation.params | ({"target": operation.target.name} if operation.target else {})
        batches = visible_batches(self.actor)
        batch = batches.filter(parent=operation).first()
        if operation.subject_type == "cluster":
            params = _with_host_names(self.actor, params)
        of_step = {each.step: each for each in batches.filter(cluster_operation=operation)}
        part_of = batches.filter(items__operation=operation).first()
        in_bulk = was_switched_in_bulk(operation)
        return {
            "operation": operation,
            "batch": batch,
            "causes": [cause for each in (batch, *of_step.values()) if each for cause in causes_in(each)],
            "drill_causes": failures_by_cause(operation, self.actor) if ACTIONS[operation.kind].rehearses else [],
            "unfenced": unfenced_by_cause(operation),
            "part_of": part_of,
            "wave": wave_of(self.actor, part_of) if part_of else None,
            "action": ACTIONS[operation.kind],
            "steps": [(step, of_step.get(step.name)) for step in steps if not step.undo],
            "undo_steps": [step for step in steps if step.undo],
            "params": {name: _as_text(value) for name, value in params.items() if value not in (None, "", [])},
            "cannot_cancel": why_not_cancel(self.actor, operation),
            "cannot_confirm": why_not_confirm(self.actor, operation),
            "cannot_retry": why_not_retry(self.actor, operation),
            "workflow_url": workflow_url(str(operation.pk)) if operation.started_at and not in_bulk else None,
            "in_bulk": in_bulk,
        }


def wave_of(actor: Actor, batch: Batch) -> Wave | None:
    """Return the wave that the batch works for, if the actor may see its rollout."""
    return Wave.objects.filter(pk=batch.wave_id, rollout__in=visible_rollouts(actor)).first() if batch.wave_id else None


def why_not_cancel(actor: Actor, operation: Operation) -> str | None:
    if refused := cancel_refusal(actor, operation):
        return refused.detail
    return "The operation is stopping already." if operation.ending and operation.state == "running" else None


def why_not_confirm(actor: Actor, operation: Operation) -> str | None:
    refused = confirm_refusal(actor, operation)
    return refused.detail if refused else None


def why_not_retry(actor: Actor, operation: Operation) -> str | None:
    action = ACTIONS[operation.kind]
    refused: IronyardError | None = retry_refusal(operation)
    if not refused and operation.host:
        refused = refusal(actor, action, operation.host, params=operation.params) or quorum_refusal(
            operation.host, action.kind, operation.params, actor=actor
        )
    elif not refused and operation.cluster:
        refused = cluster_refusal(actor, action, operation.cluster)
    elif not refused and operation.ironic and action.subject == "ironic":
        refused = ironic_refusal(actor, action, operation.ironic)
    elif not refused:
        return f"{operation.subject_name} is gone."
    return for_people(refused.detail) if refused else None


def _with_host_names(actor: Actor, params: dict[str, Any]) -> dict[str, Any]:
    ids = {"release": params.get("release", []), "host": [params["host"]] if "host" in params else []}
    hosts = visible_hosts(actor).filter(pk__in=[*ids["release"], *ids["host"]])
    names = {str(pk): name for pk, name in hosts.values_list("pk", "name")}
    return params | {param: ", ".join(names.get(pk, pk) for pk in each) for param, each in ids.items()}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def workflow_url(workflow_id: str) -> str | None:
    if not settings.TEMPORAL_UI_URL:
        return None
    return f"{settings.TEMPORAL_UI_URL}/namespaces/{quote(settings.TEMPORAL_NAMESPACE)}/workflows/{workflow_id}"
