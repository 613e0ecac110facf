"""These pages show, create, edit and delete allocations. None touches a machine."""

from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.urls import reverse

from console.pages.common.base import Page
from console.pages.common.dialog import Dialog
from console.pages.common.editor import Editor, RecordForm
from console.pages.common.forms import ConfirmationForm, Line, menu
from inventory.models import Allocation, AllocationSpread, AllocationState, HostState, Role
from inventory.services.capacity import allocations
from inventory.services.hosts.host_records import visible_hosts

HOSTS_SHOWN = 200


class AllocationForm(RecordForm):
    name = Line("Name", example="training", required=True)
    selector = Line("Selector", "Only free hosts that match are taken.", example="site=ams,gpus>=2", required=True)
    count = forms.IntegerField(label="Hosts", min_value=1)
    spread = menu("Spread over failure domains", choices=AllocationSpread.choices)
    owner = Line("Owner", "A user or a team. Only that user, whoever creates this, and admins may provision its hosts.")
    expires = forms.DateTimeField(
        label="Ends, in UTC",
        required=False,
        help_text="Optional. Its hosts are then released as they are, and nothing is erased.",
        widget=forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M"),
    )

    def __init__(self, data: Any, allocation: Allocation | None, initial: dict[str, Any]) -> None:
        if allocation:
            # The browser's field has no seconds, and leaving it alone must not count as an edit.
            expires = allocation.expires and allocation.expires.replace(second=0, microsecond=0)
            initial = {"count": allocation.count, "owner": allocation.owner, "expires": expires}
        super().__init__(data, initial)
        for fixed in ("name", "selector", "spread") if allocation else ():
            del self.fields[fixed]


class AllocationList(Page):
    template = "console/capacity/allocations.html"
    section = "allocations"

    def content(self) -> dict[str, Any]:
        counts = {"held": Count("hosts"), "running": Count("hosts", filter=Q(hosts__state=HostState.PROVISIONED))}
        rows = allocations.visible_allocations(self.actor).prefetch_related(None).annotate(**counts)
        return {"rows": rows.order_by("state", "name"), "cannot_add": self.actor.lacks_anywhere(Role.OPERATOR)}


class _OfAllocation(Page):
    section = "allocations"

    @cached_property
    def allocation(self) -> Allocation:
        return allocations.get_allocation(self.actor, self.kwargs["name"])

    @property
    def why_not_edit(self) -> str | None:
        if refused := allocations.change_refusal(self.actor, self.allocation):
            return refused.detail
        return "It has expired. Create another." if self.allocation.state == AllocationState.EXPIRED else None


class AllocationDetail(_OfAllocation):
    template = "console/capacity/allocation.html"

    def content(self) -> dict[str, Any]:
        allocation = self.allocation
        # One that has been erased since is no longer marked.
        hosts = visible_hosts(self.actor).filter(
            Q(allocation=allocation) | Q(pk__in=allocation.left_running, uncleaned=True)
        )
        return {
            "allocation": allocation,
            "hosts": hosts[:HOSTS_SHOWN],
            "total": hosts.count(),
            "why_not_edit": self.why_not_edit,
            "cannot_delete": allocations.change_refusal(self.actor, allocation),
        }


class AllocationEditor(_OfAllocation, Editor):
    template = "console/capacity/edit.html"

    @property
    def edited(self) -> Allocation | None:
        return self.allocation if "name" in self.kwargs else None

    def form(self, data: Any) -> AllocationForm:
        initial = {"count": 1, "owner": self.actor.name, "selector": self.request.GET.get("selector", "")}
        return AllocationForm(data, self.edited, initial)

    def content(self) -> dict[str, Any]:
        if self.edited:
            back = reverse("allocation", args=[self.edited.name])
            return {"allocation": self.edited, "obstacle": self.why_not_edit, "back": back}
        lacking = self.actor.lacks_anywhere(Role.OPERATOR)
        return {"obstacle": lacking and lacking.detail, "back": reverse("allocations")}

    def save(self, form: AllocationForm) -> str:
        if self.edited:
            # The count is always sent, so that saving replaces any hosts that were forgotten.
            edits = {"count": self.edited.count} | form.edits
            allocation = allocations.edit_allocation(self.actor, self.edited.name, edits)
        else:
            values = form.cleaned_data | {"spread": form.cleaned_data["spread"] or None}
            allocation = allocations.create_allocation(self.actor, values)
        messages.success(self.request, f"{allocation} is saved. No machine was touched.")
        return reverse("allocation", args=[allocation.name])


class DeleteAllocation(_OfAllocation, Dialog):
    template = "console/capacity/delete.html"

    def content(self) -> dict[str, Any]:
        refused = allocations.change_refusal(self.actor, self.allocation)
        return {
            "allocation": self.allocation,
            "running": self.allocation.hosts.filter(state__in=(HostState.PROVISIONED, HostState.FAILED)).count(),
            "obstacle": refused and refused.detail,
            "back": reverse("allocation", args=[self.allocation.name]),
        }

    def submit(self, form: ConfirmationForm) -> str:
        allocations.delete_allocation(self.actor, self.allocation.name)
        return self.allocation.name

    def lead_to(self, name: str) -> HttpResponse:
        messages.success(self.request, f"{name} is deleted. No machine was touched.")
        return self.go_to(reverse("allocations"))
