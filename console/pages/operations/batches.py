from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import reverse

from console.filters import OPERATION_ORDER, BatchFilters, BatchItemFilters
from console.pages.common.dialog import Dialog
from console.pages.common.failure_groups import causes_in
from console.pages.common.forms import ConfirmationForm
from console.pages.common.listing import ListPage, Menu
from console.pages.operations.operation_pages import KIND_NAMES, wave_of
from inventory.base.errors import NotFound
from inventory.models import Batch, BatchItem, Host, OperationState, Role, Site
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.services.batches import batch_requests

# Each control of a batch has an icon, and a sentence that says what it does.
CONTROLS = {
    "pause": ("pause", "Operations that have begun go on. No other begins until it is resumed."),
    "resume": ("play", "The batch goes on with the hosts that are left."),
    "cancel": ("no-symbol", "No other operation begins, and the open ones are cancelled where that is safe."),
    "retry": ("arrow-uturn-right", "A new batch of the hosts that failed, and of those that were never started."),
}


def obstacles(actor: Actor, batch: Batch) -> dict[str, str | None]:
    """Return, for each control of the batch, why it cannot be used now, or None. The services check again."""
    for site in Site.objects.filter(pk__in=batch.site_ids):
        if lacking := actor.lacks(Role.OPERATOR, site):
            return dict.fromkeys(CONTROLS, lacking.detail)
    if batch.wave_id:
        return dict.fromkeys(CONTROLS, "It is a wave of a rollout. Do this on the rollout's page.")
    over = "The batch has ended." if not batch.is_open else "The batch is stopping." if batch.ending else None
    paused = batch.state == OperationState.WAITING
    return {
        "pause": over or ("It is paused already." if paused else None),
        "resume": over or (None if paused else "It is not paused."),
        "cancel": None if batch.is_open and batch.ending != OperationState.CANCELLED else over,
        "retry": _why_not_retry(batch),
    }


def _why_not_retry(batch: Batch) -> str | None:
    if batch.is_open:
        return "The batch has not ended. Wait for it, or cancel it."
    if batch.retry_id:
        return "It has been retried. Whatever is left belongs to its retry."
    if batch.cluster_operation:
        return "Retry the cluster's operation instead. It takes only the hosts that are left."
    if batch.parent:
        return f"Ask for the {batch.parent.kind} again. It takes only the hosts that are left."
    return None if batch_requests.hosts_to_retry(batch).exists() else "No host is left to retry."


class BatchList(ListPage):
    template = "console/batches/list.html"
    section = "batches"
    filter_set = BatchFilters
    order = OPERATION_ORDER
    states = OperationState.values

    def visible(self) -> QuerySet[Batch]:
        return batch_requests.visible_batches(self.actor).select_related("parent", "cluster_operation")

    def menus(self) -> list[Menu]:
        return [self.menu("kind", "Kind", {k: v for k, v in KIND_NAMES.items() if ACTIONS[k].subject == "host"})]


class BatchDetail(ListPage):
    """This page shows a batch, above the list of its hosts."""

    template = "console/batches/detail.html"
    section = "batches"
    filter_set = BatchItemFilters
    order = ("id",)
    states = OperationState.values

    @cached_property
    def batch(self) -> Batch:
        return batch_requests.get_batch(self.actor, self.kwargs["id"])

    def visible(self) -> QuerySet[BatchItem]:
        return self.batch.items.select_related("operation").prefetch_related("operation__steps")

    def content(self) -> dict[str, Any]:
        batch, why_not = self.batch, obstacles(self.actor, self.batch)
        verbs = [verb for verb in CONTROLS if verb != ("pause" if batch.state == OperationState.WAITING else "resume")]
        return super().content() | {
            "batch": batch,
            "action": ACTIONS[batch.kind],
            "causes": causes_in(batch),
            "wave": wave_of(self.actor, batch),
            "purpose": batch.works_for,
            "retry_of": batch_requests.visible_batches(self.actor).filter(retry=batch).first(),
            "params": {name: value for name, value in batch.params.items() if value not in (None, "")},
            "offers": [(verb, *CONTROLS[verb], why_not[verb]) for verb in verbs],
        }


class _BatchDialog(Dialog):
    section = "batches"
    verb: str

    @cached_property
    def batch(self) -> Batch:
        return batch_requests.get_batch(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        return {
            "batch": self.batch,
            "action": ACTIONS[self.batch.kind],
            "verb": self.verb,
            "summary": CONTROLS[self.verb][1],
            "obstacle": obstacles(self.actor, self.batch)[self.verb],
            "back": reverse("batch", args=[self.batch.pk]),
        }

    def lead_to(self, batch: Batch) -> HttpResponse:
        return self.go_to(reverse("batch", args=[batch.pk]))


class ControlBatch(_BatchDialog):
    template = "console/batches/control.html"
    services = {
        "pause": batch_requests.pause_batch,
        "resume": batch_requests.resume_batch,
        "cancel": batch_requests.cancel_batch,
    }

    def setup(self, *args: Any, **kwargs: Any) -> None:
        super().setup(*args, **kwargs)
        self.verb = kwargs["verb"]

    def form(self, data: Any) -> ConfirmationForm:
        if self.verb not in self.services:
            raise NotFound(f"There is no such action. The actions are {', '.join(CONTROLS)}.")
        return super().form(data)

    def submit(self, form: ConfirmationForm) -> Batch:
        return self.services[self.verb](self.actor, self.batch.pk)


class RetryBatch(_BatchDialog):
    template = "console/batches/retry.html"
    verb = "retry"

    @cached_property
    def hosts(self) -> list[Host]:
        items = batch_requests.hosts_to_retry(self.batch).select_related("host__site", "host__ironic", "host__cluster")
        return [item.host for item in items.defer("host__hardware") if item.host]

    @property
    def destroys(self) -> bool:
        action = ACTIONS[self.batch.kind]
        return action.destructive and not (action.erases_by_plan and self.batch.params.get("erase") is False)

    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data, name_to_type=str(len(self.hosts)) if self.destroys and self.hosts else None)

    def content(self) -> dict[str, Any]:
        running = sum(host.state == "provisioned" for host in self.hosts)
        shown = {"hosts": self.hosts, "count": len(self.hosts), "destroys": self.destroys, "running": running}
        return super().content() | shown

    def submit(self, form: ConfirmationForm) -> Batch:
        return batch_requests.retry_batch(self.actor, self.batch.pk, key=form.cleaned_data["key"])
