"""These pages show the discovered machines that wait for a decision, and those that were ignored."""

from functools import cached_property
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.defaultfilters import pluralize
from django.urls import reverse

from console.filters import HOST_ORDER, HostFilters, SiteFilters
from console.pages.common.base import Page
from console.pages.common.dialog import Dialog
from console.pages.common.forms import ConfirmationForm, Line
from console.pages.common.listing import ListPage, Menu
from console.pages.common.records import RecordDialog, why_not
from console.pages.operations.bulk import Bulk
from console.queries.inbox import in_inbox
from console.queries.resources import owned_refusal
from inventory.base.errors import IronyardError
from inventory.models import FormerHost, Host, Intake, Role
from inventory.models.discovery import ERASING_ACTIONS
from inventory.services.discovery import inbox
from inventory.services.discovery.discovery_rules import visible_rules
from inventory.services.hosts.host_records import edit_host, get_host
from inventory.services.ironics.ironic_records import visible_ironics
from inventory.services.sites import visible_sites


class InboxTab(ListPage):
    section = "inbox"
    grows_at_end = True

    def menus(self) -> list[Menu]:
        return [self.menu("site", "Site", visible_sites(self.actor).values_list("name", flat=True))]

    def content(self) -> dict[str, Any]:
        rules = visible_rules(self.actor)
        return super().content() | {
            "ignored_count": inbox.visible_ignored(self.actor).count(),
            "rule_count": rules.count(),
            "erasing_count": rules.filter(action__in=ERASING_ACTIONS).count(),
        }


class Inbox(InboxTab):
    template = "console/inbox/list.html"
    filter_set = HostFilters
    order = HOST_ORDER

    def visible(self) -> QuerySet[Host]:
        erasing = Intake.objects.filter(host=OuterRef("pk"), rule__action__in=ERASING_ACTIONS)
        return in_inbox(self.actor).annotate(erasing_rule=Subquery(erasing.values("rule__name")))

    def menus(self) -> list[Menu]:
        ironics = visible_ironics(self.actor).values_list("name", flat=True)
        return [*super().menus(), self.menu("ironic", "Ironic", ironics)]

    def content(self) -> dict[str, Any]:
        return super().content() | {"has_ironic": visible_ironics(self.actor).exists}


class InboxCount(Page):
    """This view gives the inbox's count to the navigation, so that a page need not reload to update it."""

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return JsonResponse({"count": in_inbox(self.actor).count()})


class RenameForm(ConfirmationForm):
    name = Line("Name", "Lower-case, and unique in its site.", required=True)


class Rename(Dialog):
    template = "console/inbox/rename.html"
    section = "inbox"

    @cached_property
    def host(self) -> Host:
        return get_host(self.actor, self.kwargs["id"])

    def form(self, data: Any) -> RenameForm:
        form = RenameForm(data)
        form.initial["name"] = self.host.name
        return form

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.OPERATOR, self.host.site)
        return {"host": self.host, "obstacle": obstacle, "back": reverse("inbox")}

    def submit(self, form: RenameForm) -> Host:
        return edit_host(self.actor, self.host.pk, {"name": form.cleaned_data["name"]})

    def lead_to(self, host: Host) -> HttpResponse:
        return self.stay_on(reverse("inbox"))


class Ignore(Bulk):
    template = "console/inbox/ignore.html"
    section = "inbox"

    def refusal_of(self, host: Host) -> IronyardError | None:
        owned = owned_refusal(host, "Delete the resource instead.")
        return self.actor.lacks(Role.OPERATOR, host.site) or owned or inbox.ignore_refusal(self.actor, host)

    def form(self, data: Any) -> ConfirmationForm:
        return self.with_ids(ConfirmationForm(data))

    def content(self) -> dict[str, Any]:
        return super().content() | {"back": reverse("inbox"), "claimed": sum(host.managed for host in self.hosts)}

    def submit(self, form: ConfirmationForm) -> list[UUID]:
        return inbox.ignore_hosts(self.actor, {"hosts": list(map(str, self.ids))})

    def lead_to(self, ignored: list[UUID]) -> HttpResponse:
        messages.success(self.request, f"{len(ignored)} machine{pluralize(len(ignored), ' is,s are')} ignored.")
        return self.go_to(reverse("inbox"))


class IgnoredList(InboxTab):
    template = "console/inbox/ignored.html"
    filter_set = SiteFilters
    order = ("name", "id")

    def visible(self) -> QuerySet[FormerHost]:
        return inbox.visible_ignored(self.actor)


class LetBackIn(RecordDialog):
    template = "console/inbox/let_in.html"
    section = "inbox"

    @cached_property
    def machine(self) -> FormerHost:
        return inbox.get_ignored(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.OPERATOR, self.machine.site)
        return {"machine": self.machine, "obstacle": obstacle, "back": reverse("ignored")}

    def submit(self, form: ConfirmationForm) -> str:
        inbox.stop_ignoring(self.actor, self.machine.pk)
        messages.success(self.request, f"{self.machine} is no longer ignored. It returns when its Ironic lists it.")
        return reverse("ignored")
