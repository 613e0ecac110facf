"""Asking for an operation, and steering one. Each is a dialog over its page, and a whole page without scripts."""

from functools import cached_property
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from console.pages.base import Page
from console.pages.clusters import VERBS
from console.pages.forms import FORMS, ActionForm, ConfirmationForm
from console.pages.operations import why_not_cancel, why_not_confirm, why_not_retry
from console.problems import problem_of
from console.templatetags.status import current_step
from inventory import context
from inventory.actions import ACTIONS, AGENT_ONLY_STEPS, HOST_ACTIONS, Action, refusal
from inventory.errors import IronyardError, NotFound
from inventory.models import Host, Operation
from inventory.quorum import OVERRIDE
from inventory.reasons import MAX_LENGTH, because, checked_reason
from inventory.services import operations, steering
from inventory.services.deployments import stored_deployment
from inventory.services.hosts import get_host

# These are confirmed anew with each plan.
_NOT_CARRIED = ("release", OVERRIDE)


class Dialog(Page):
    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data)

    def submit(self, form: Any) -> Any:
        """Its result goes to `lead_to`."""
        raise NotImplementedError

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._show_form(self.form(None), 200)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        form = self.form(request.POST)
        if not form.is_valid():
            return self._show_form(form, 400)
        try:
            # Maintenance asks for a reason of its own, which then serves for both.
            why = request.POST.get("why") or request.POST.get("reason", "")[:MAX_LENGTH]
            with because(checked_reason(why, "why") or context.reason.get()):
                return self.lead_to(self.submit(form))
        except IronyardError as refused:
            form.show_refusal(refused)
            problem = problem_of(refused)
            return self._show_form(form, problem.status if problem else 400)

    def lead_to(self, operation: Any, /) -> HttpResponse:
        return self.go_to(reverse("operation", args=[operation.pk]))

    def go_to(self, address: str) -> HttpResponse:
        return HttpResponseClientRedirect(address) if self._in_dialog else redirect(address)

    def stay_on(self, address: str) -> HttpResponse:
        """The dialog closes over its page, which keeps its filters and selection."""
        return HttpResponse(status=204) if self._in_dialog else redirect(address)

    def _show_form(self, form: ConfirmationForm, status: int) -> HttpResponse:
        template = self.template if self._in_dialog else "console/frames/form_page.html"
        return render(self.request, template, self.content() | {"form": form, "dialog": self.template}, status=status)

    @property
    def _in_dialog(self) -> bool:
        return "HX-Request" in self.request.headers


def _erasure(action: Action, host: Host | None, params: dict[str, Any]) -> dict[str, Any]:
    """What a confirmation needs in order to say which disks are lost."""
    running = stored_deployment(host) if host and action.kind == "rebuild" else {}
    hints = params.get("root_device", running.get("root_device", host and host.root_device))
    disks = {"erases_every_disk": "erase" in action.steps, "keeps_disks": params.get("erase") is False}
    return {"action": action, "host": host, "hints": hints} | disks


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
        refused = refusal(self.actor, self.action, self.host)
        back = reverse("host", args=[self.host.pk])
        return _erasure(self.action, self.host, {}) | {"obstacle": refused and refused.detail, "back": back}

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
        return operations.request_operation(self.actor, request, key=form.cleaned_data["key"])


class _Steering(Dialog):
    section = "operations"

    @cached_property
    def operation(self) -> Operation:
        return operations.get_operation(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        operation, back = self.operation, reverse("operation", args=[self.operation.pk])
        erasure = _erasure(ACTIONS[operation.kind], operation.host, operation.params)
        return erasure | {"operation": operation, "back": back}


class Cancel(_Steering):
    template = "console/operations/cancel.html"

    def content(self) -> dict[str, Any]:
        return super().content() | {"obstacle": why_not_cancel(self.actor, self.operation)}

    def submit(self, form: ConfirmationForm) -> Operation:
        return steering.cancel_operation(self.actor, self.operation.pk)


class Confirm(_Steering):
    template = "console/operations/confirm.html"

    def content(self) -> dict[str, Any]:
        step = current_step(self.operation)
        obstacle = why_not_confirm(self.actor, self.operation)
        return super().content() | {"obstacle": obstacle, "awaits_restart": step and step.name in AGENT_ONLY_STEPS}

    def submit(self, form: ConfirmationForm) -> Operation:
        return steering.confirm_operation(self.actor, self.operation.pk)


class Retry(_Steering):
    template = "console/operations/retry.html"

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._to_the_plan() or super().get(request)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._to_the_plan() or super().post(request)

    def _to_the_plan(self) -> HttpResponse | None:
        """What is asked of an Ironic or a cluster is asked again only over today's plan."""
        operation = self.operation
        if operation.cluster:
            choices = {name: str(value).lower() for name, value in operation.params.items() if name not in _NOT_CARRIED}
            return redirect(reverse(f"cluster-{VERBS[operation.kind]}", args=[operation.cluster.name], query=choices))
        if operation.subject_type != "ironic" or not operation.ironic:
            return None
        query = {"target": operation.target.name} if operation.target else None
        return redirect(reverse(f"ironic-{operation.kind}", args=[operation.ironic.name], query=query))

    def form(self, data: Any) -> ConfirmationForm:
        host, erases = self.operation.host, ACTIONS[self.operation.kind].erases_disks
        return ConfirmationForm(data, name_to_type=host.name if host and erases else None)

    def content(self) -> dict[str, Any]:
        return super().content() | {"obstacle": why_not_retry(self.actor, self.operation)}

    def submit(self, form: ConfirmationForm) -> Operation:
        return steering.retry_operation(self.actor, self.operation.pk, key=form.cleaned_data["key"])
