"""An editor is a whole page that adds a record or edits one."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from console.pages.common.base import Page
from console.pages.common.forms import Form, Password
from console.problems import problem_of
from inventory.base import context
from inventory.base.errors import IronyardError
from inventory.base.reasons import validate_reason, with_reason


class RecordForm(Form):
    """This form sends back the values that it showed, so that saving undoes nobody else's edit of another field."""

    secret_words = "Type the password"

    def __init__(self, data: Any, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        for field in self.fields.values():
            field.show_hidden_initial = not isinstance(field, Password)

    def add_menu(self, name: str, label: str, choices: list[tuple[str, str]]) -> None:
        widget = forms.Select(choices=choices)
        self.fields[name] = forms.CharField(label=label, required=False, widget=widget, show_hidden_initial=True)

    @property
    def edits(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.changed_data}

    @property
    def lost_a_password(self) -> bool:
        return any(isinstance(field, Password) and self[name].data for name, field in self.fields.items())

    def focus_first_mistake(self) -> None:
        if mistaken := next((field for field in self if field.errors), None):
            mistaken.field.widget.attrs["autofocus"] = True


class Editor(Page):
    def form(self, data: Any) -> RecordForm:
        raise NotImplementedError

    def save(self, form: Any) -> str:
        """Save the form, and return the URL to go to."""
        raise NotImplementedError

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self.show(form=self.form(None))

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        if not self.may_submit:
            return self.show(403, form=self.form(None))
        form, status = self.form(request.POST), 400
        try:
            if form.is_valid():
                with with_reason(validate_reason(request.POST.get("why", ""), "why") or context.reason.get()):
                    return redirect(self.save(form))
        except IronyardError as refused:
            form.show_refusal(refused)
            status = problem.status if (problem := problem_of(refused)) else status
        form.focus_first_mistake()
        return self.show(status, form=form)
