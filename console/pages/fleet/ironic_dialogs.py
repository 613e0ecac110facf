"""These dialogs add, edit and delete an Ironic, and request the operations that move or rebuild its hosts."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.urls import reverse

from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm
from console.pages.common.records import RecordDialog, why_not, why_not_add_ironic
from console.pages.fleet.fleet_forms import FENCING_MEANS, IronicForm, MoveForm, RegroupForm
from console.pages.fleet.ironics import OfIronic, targets_for, why_not_ask
from console.queries.plans import MovePlan, plan_move, plan_recovery
from inventory.models import OPEN_STATES, Fencing, Ironic, Operation, Role
from inventory.policy.actions import IRONIC_ACTIONS
from inventory.policy.moves.warm_copies import copies_with_nodes
from inventory.services.ironics import ironic_records
from inventory.services.operations import operation_requests


def _page_of(ironic: Ironic) -> str:
    return reverse("ironic", args=[ironic.name])


class AddIronic(RecordDialog):
    template = "console/ironics/form.html"

    def form(self, data: Any) -> IronicForm:
        return IronicForm(data, None, self.actor, self.request.GET.get("site", ""))

    def content(self) -> dict[str, Any]:
        return {"back": reverse("ironics"), "obstacle": why_not_add_ironic(self.actor)}

    def submit(self, form: IronicForm) -> str:
        return _page_of(ironic_records.create_ironic(self.actor, form.values))


class EditIronic(OfIronic, RecordDialog):
    template = "console/ironics/form.html"

    def form(self, data: Any) -> IronicForm:
        return IronicForm(data, self.ironic, self.actor)

    def content(self) -> dict[str, Any]:
        return {"back": _page_of(self.ironic), "obstacle": why_not(self.actor, Role.ADMIN, self.ironic.site)}

    def submit(self, form: IronicForm) -> str:
        return _page_of(ironic_records.edit_ironic(self.actor, self.ironic.name, form.values))


class DeleteIronic(OfIronic, RecordDialog):
    template = "console/ironics/delete.html"

    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data, name_to_type=self.ironic.name)

    def content(self) -> dict[str, Any]:
        ironic, obstacle = self.ironic, why_not(self.actor, Role.ADMIN, self.ironic.site)
        if not obstacle and (managed := ironic.hosts.filter(managed=True).count()):
            obstacle = f"{ironic} still owns hosts ({managed}). Move or forget them first."
        return {
            "ironic": ironic,
            "back": _page_of(ironic),
            "obstacle": obstacle,
            "watched": ironic.hosts.filter(managed=False).count(),
            "copies": ironic.tombstones.filter(cleared_at=None).count(),
            "warm_copies": copies_with_nodes().filter(ironic=ironic).count(),
            "stands_in_for": ironic_records.visible_ironics(self.actor).filter(standby=ironic),
        }

    def submit(self, form: Any) -> str:
        ironic_records.delete_ironic(self.actor, self.ironic.name)
        messages.success(self.request, f"The Ironic {self.ironic} is deleted.")
        return reverse("ironics")


class Regroup(OfIronic, RecordDialog):
    template = "console/ironics/regroup.html"

    @property
    def group(self) -> str:
        return (self.request.POST or self.request.GET).get("conductor_group", "").replace("\0", "")

    @cached_property
    def live_groups(self) -> list[str]:
        return sorted({each.conductor_group for each in self.ironic.conductors.filter(alive=True)} - {self.group})

    def form(self, data: Any) -> RegroupForm:
        return RegroupForm(data, self.group, self.live_groups)

    def content(self) -> dict[str, Any]:
        ironic, obstacle = self.ironic, why_not(self.actor, Role.OPERATOR, self.ironic.site)
        hosts = self.actor.visible(ironic.hosts.filter(managed=True, conductor_group=self.group))
        return {
            "ironic": ironic,
            "group": self.group,
            "hosts": hosts.defer("hardware").order_by("name"),
            "back": _page_of(ironic),
            "obstacle": obstacle or (not self.live_groups and f"{ironic} has no live conductor in another group."),
        }

    def submit(self, form: RegroupForm) -> str:
        moved = ironic_records.regroup(
            self.actor, self.ironic.name, {"conductor_group": self.group, "to": form.cleaned_data["to"]}
        )
        messages.success(self.request, f"{len(moved)} {'host has' if len(moved) == 1 else 'hosts have'} changed group.")
        return _page_of(self.ironic)


class _Ask(OfIronic, Dialog):
    kind = ""

    def plan(self) -> MovePlan:
        raise NotImplementedError

    def content(self) -> dict[str, Any]:
        action, ironic = IRONIC_ACTIONS[self.kind], self.ironic
        obstacle = why_not_ask(self.actor, action, ironic)
        return {"ironic": ironic, "action": action, "plan": self.plan(), "back": _page_of(ironic), "obstacle": obstacle}

    def submit(self, form: Any) -> Operation:
        request = {"kind": self.kind, "ironic": self.ironic.name, "params": getattr(form, "params", {})}
        return operation_requests.request_operation(self.actor, request, key=form.cleaned_data["key"])


class Recover(_Ask):
    template = "console/ironics/recover.html"
    kind = "recover"

    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data, name_to_type=self.ironic.name if self.ironic.former_urls else None)

    def plan(self) -> MovePlan:
        return plan_recovery(self.actor, self.ironic)


class Move(_Ask):
    """This dialog requests a drain or a failover."""

    template = "console/ironics/move.html"

    @cached_property
    def others(self) -> list[Ironic]:
        return targets_for(self.actor, self.ironic)

    @property
    def target(self) -> str:
        default = next((each.name for each in self.others if each == self.ironic.standby), "")
        return (self.request.POST or self.request.GET).get("target", default)

    def form(self, data: Any) -> MoveForm:
        form = MoveForm(data, self.ironic, self.others, self.kind, self.target)
        form.follow_target(self.request.path)
        return form

    def plan(self) -> MovePlan:
        targets = [each for each in self.others if each.name == self.target]
        if not self.target and self.form(None).routes:
            targets = [each for each in self.others if each.site == self.ironic.site and each.accepts_hosts]
        return plan_move(self.actor, self.ironic, targets, self.kind)

    def content(self) -> dict[str, Any]:
        return super().content() | {
            "target": self.target,
            "fencing_means": FENCING_MEANS[Fencing(self.ironic.fencing)],
            "open_operations": self.ironic.operations.filter(state__in=OPEN_STATES).count(),
        }
