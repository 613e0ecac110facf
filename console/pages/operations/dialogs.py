"""These dialogs request an operation of a host, and cancel, confirm or retry any operation."""

from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm
from console.pages.operations.action_forms import FORMS, ActionForm, DeployForm
from console.pages.operations.fence_form import FenceForm
from console.pages.operations.operation_pages import why_not_cancel, why_not_confirm, why_not_retry
from console.queries.unfenced_hosts import unfenced_by_cause
from console.queries.written_disk import disk_to_write
from console.templatetags.status import current_step
from inventory.base import context
from inventory.base.errors import NotFound
from inventory.base.reasons import with_reason
from inventory.models import Host, Operation
from inventory.policy.action_rows import AGENT_ONLY_STEPS
from inventory.policy.actions import ACTIONS, CLUSTER_VERBS, HOST_ACTIONS, erases_disks
from inventory.policy.clusters.quorum import OVERRIDE
from inventory.policy.kinds import Action
from inventory.policy.moves.bmc_fencing import unfenced_moves
from inventory.policy.refusals import ANY_CHOICE, refusal
from inventory.policy.steps import FENCE_BMC
from inventory.services.hosts.host_records import get_host
from inventory.services.operations import operation_requests
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.confirm import confirm_operation
from inventory.services.operations.retry import retry_operation

# These are confirmed anew with each plan.
_NOT_CARRIED = ("release", OVERRIDE)


def _erasure(action: Action, host: Host | None, params: dict[str, Any]) -> dict[str, Any]:
    """Return the context that a confirmation needs in order to say which disks are lost."""
    disks = {"keeps_disks": params.get("erase") is False and not action.erases_by_plan}
    written = disk_to_write(host, action.kind, params) if host and action.deploys else None
    return {"action": action, "host": host, "written": written} | disks


class AskForAction(Dialog):
    template = "console/hosts/action.html"
    section = "hosts"

    @cached_property
    def host(self) -> Host:
        return get_host(self.actor, self.kwargs["id"])

    @property
    def action(self) -> Action:
        if self.kwargs["kind"] not in HOST_ACTIONS:
            raise NotFound(f"There is no such action. The actions are {', '.join(HOST_ACTIONS)}.")
        return ACTIONS[self.kwargs["kind"]]

    def form(self, data: Any) -> ActionForm:
        kind, name_to_type = self.action.kind, self.host.name if self.action.erases_disks else None
        form = FORMS.get(kind, ActionForm)
        return form(data, kind=kind, actor=self.actor, hosts=[self.host], name_to_type=name_to_type)

    def content(self) -> dict[str, Any]:
        refused = refusal(self.actor, self.action, self.host, params=ANY_CHOICE)
        back = reverse("host", args=[self.host.pk])
        return _erasure(self.action, self.host, self._typed()) | {"obstacle": refused and refused.detail, "back": back}

    def _typed(self) -> dict[str, Any]:
        """Return the params that decide which disk is written, as they stand in the form."""
        given = self.request.POST or self.request.GET
        params: dict[str, Any] = {"image": given.get("image", self.host.image_name)}
        try:
            hints = DeployForm.base_fields["root_device"].clean(given.get("root_device"))
        except ValidationError:
            hints = given["root_device"]
        return params if hints is None else params | {"root_device": hints}

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        try:
            return super().post(request)
        except NotFound:
            # The first click of a double click on Forget has taken the host away.
            own = Operation.objects.filter(actor=self.actor.name, subject_id=self.kwargs["id"])
            if earlier := own.filter(idempotency_key=request.POST.get("key", "").replace("\0", "")).first():
                return self.lead_to(earlier)
            raise

    def submit(self, form: ActionForm) -> Operation:
        request = {"kind": self.action.kind, "host": str(self.host.pk), "params": form.params}
        return operation_requests.request_operation(self.actor, request, key=form.cleaned_data["key"])


class _OperationDialog(Dialog):
    section = "operations"

    @cached_property
    def operation(self) -> Operation:
        return operation_requests.get_operation(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        operation, back = self.operation, reverse("operation", args=[self.operation.pk])
        erasure = _erasure(ACTIONS[operation.kind], operation.host, operation.params)
        return erasure | {"operation": operation, "erases": erases_disks(operation), "back": back}


class Cancel(_OperationDialog):
    template = "console/operations/cancel.html"

    def content(self) -> dict[str, Any]:
        return super().content() | {"obstacle": why_not_cancel(self.actor, self.operation)}

    def submit(self, form: ConfirmationForm) -> Operation:
        return cancel_operation(self.actor, self.operation.pk)


class Confirm(_OperationDialog):
    template = "console/operations/confirm.html"

    def form(self, data: Any) -> ConfirmationForm:
        if self.confirms_a_fence and self.operation.ironic:
            return FenceForm(data, self.operation.ironic)
        return super().form(data)

    @cached_property
    def confirms_a_fence(self) -> bool:
        operation, step = self.operation, current_step(self.operation)
        if operation.state != "waiting":
            return unfenced_moves(operation).exists()
        return step is not None and (ACTIONS[operation.kind].fails_over or step.name == FENCE_BMC)

    def content(self) -> dict[str, Any]:
        step = current_step(self.operation)
        obstacle = why_not_confirm(self.actor, self.operation)
        return super().content() | {
            "obstacle": obstacle,
            "awaits_restart": step and step.name in AGENT_ONLY_STEPS,
            "confirms_a_fence": self.confirms_a_fence,
            "unfenced": unfenced_by_cause(self.operation),
        }

    def submit(self, form: ConfirmationForm) -> Operation:
        override = f"Confirmed while {self.operation.ironic} still answered. " * form.cleaned_data.get(
            "override", False
        )
        with with_reason(f"{override}{context.reason.get()}".strip()):
            return confirm_operation(self.actor, self.operation.pk)


class Retry(_OperationDialog):
    template = "console/operations/retry.html"

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._to_the_plan() or super().get(request)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._to_the_plan() or super().post(request)

    def _to_the_plan(self) -> HttpResponse | None:
        """Redirect the retry of an Ironic's or a cluster's operation to its own dialog, which shows today's plan."""
        operation = self.operation
        if operation.cluster:
            choices = {name: str(value).lower() for name, value in operation.params.items() if name not in _NOT_CARRIED}
            return redirect(
                reverse(f"cluster-{CLUSTER_VERBS[operation.kind]}", args=[operation.cluster.name], query=choices)
            )
        if operation.subject_type != "ironic" or not operation.ironic:
            return None
        query = {"target": operation.target.name} if operation.target else None
        return redirect(reverse(f"ironic-{operation.kind}", args=[operation.ironic.name], query=query))

    def _done_since(self) -> Operation | None:
        """Return the latest operation that has since done what this one failed to do."""
        failed = self.operation
        same = Operation.objects.filter(subject_id=failed.subject_id, kind=failed.kind, params=failed.params)
        return same.filter(state="succeeded", created_at__gt=failed.created_at).order_by("created_at").last()

    def form(self, data: Any) -> ConfirmationForm:
        host, erases = self.operation.host, erases_disks(self.operation)
        return ConfirmationForm(data, name_to_type=host.name if host and erases else None)

    def content(self) -> dict[str, Any]:
        return super().content() | {
            "obstacle": why_not_retry(self.actor, self.operation),
            "done_since": self._done_since(),
        }

    def submit(self, form: ConfirmationForm) -> Operation:
        return retry_operation(self.actor, self.operation.pk, key=form.cleaned_data["key"])
