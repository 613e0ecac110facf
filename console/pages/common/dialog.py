"""A dialog opens over its page, and is a whole page where scripts are off."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from console.pages.common.base import Page
from console.pages.common.forms import ConfirmationForm
from console.problems import problem_of
from inventory.base import context
from inventory.base.errors import IronyardError
from inventory.base.reasons import MAX_LENGTH, validate_reason, with_reason


class Dialog(Page):
    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data)

    def submit(self, form: Any) -> Any:
        """Carry out the form's request, and return the result that `lead_to` receives."""
        raise NotImplementedError

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self._show_form(self.form(None), 200)

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        if not self.may_submit:
            return self._show_form(self.form(None), 403)
        form = self.form(request.POST)
        if "preview" in request.POST:
            # The form is drawn again for a choice that has changed, and nobody has been asked to confirm yet.
            form.errors.pop("typed_name", None)
            return self._show_form(form, 200)
        if not form.is_valid():
            return self._show_form(form, 400)
        try:
            # Maintenance asks for a reason of its own, which then serves for both.
            why = request.POST.get("why") or request.POST.get("reason", "")[:MAX_LENGTH]
            with with_reason(validate_reason(why, "why") or context.reason.get()):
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
        """Close the dialog without a reload, so that its page keeps its filters and selection."""
        return HttpResponse(status=204) if self._in_dialog else redirect(address)

    def _show_form(self, form: ConfirmationForm, status: int) -> HttpResponse:
        template = self.template if self._in_dialog else "console/frames/form_page.html"
        content = self.content() | {"form": form, "dialog": self.template}
        if status == 403 and self.least_role and (lacking := self.actor.lacks_anywhere(self.least_role)):
            content["obstacle"] = content.get("obstacle") or lacking.detail
        return render(self.request, template, content, status=status)

    @property
    def _in_dialog(self) -> bool:
        return "HX-Request" in self.request.headers
