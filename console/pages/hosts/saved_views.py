"""These dialogs save the host list as a view, and delete one."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.urls import reverse

from console.host_list_query import clean_view_query
from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm, Line
from inventory.models import SavedView
from inventory.services.accounts import saved_views


class ViewForm(ConfirmationForm):
    name = Line("Name", "If you have a view of this name, it is replaced.", example="Free GPU hosts", required=True)
    query = forms.CharField(widget=forms.HiddenInput, required=False)


class SaveView(Dialog):
    template = "console/hosts/save_view.html"
    section = "hosts"
    least_role = None

    def form(self, data: Any) -> ViewForm:
        form = ViewForm(data)
        form.initial = self.request.GET.dict()
        return form

    def content(self) -> dict[str, Any]:
        return {"back": reverse("hosts")}

    def submit(self, form: ViewForm) -> SavedView:
        data = {name: form.cleaned_data[name] for name in ("name", "query")}
        return saved_views.create_view(self.actor, data, clean=clean_view_query, replace=True)

    def lead_to(self, view: SavedView) -> HttpResponse:
        return self.go_to(f"{reverse('hosts')}?{view.query}")


class DeleteView(Dialog):
    template = "console/hosts/delete_view.html"
    section = "hosts"
    least_role = None

    def form(self, data: Any) -> ConfirmationForm:
        self.view = saved_views.get_view(self.actor, self.kwargs["id"])
        return super().form(data)

    def content(self) -> dict[str, Any]:
        return {"view": self.view, "back": reverse("hosts")}

    def submit(self, form: ConfirmationForm) -> None:
        saved_views.delete_view(self.actor, self.kwargs["id"])

    def lead_to(self, _: None) -> HttpResponse:
        return self.go_to(reverse("hosts"))
