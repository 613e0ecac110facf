from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from console.filters import OPERATION_ORDER
from console.pages.common.base import Page
from console.pages.hosts.offers import grouped, offers_for
from console.queries.resources import owned_refusal
from inventory.models import Intake, Role
from inventory.policy.host_references import host_id_in_address
from inventory.services.hosts.compliance import host_compliance
from inventory.services.hosts.hardware import health_history
from inventory.services.hosts.host_records import get_host
from inventory.services.hosts.logs import logs_of
from inventory.services.ironics.ironic_records import visible_drift
from inventory.services.operations.operation_requests import visible_operations

HISTORY_LENGTH = 10


class HostByName(Page):
    """This view redirects from a host's name, or `SITE/NAME`, to its page."""

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return redirect("host", get_host(self.actor, host_id_in_address(self.actor, self.kwargs["name"])).pk)


class HostDetail(Page):
    template = "console/hosts/detail.html"
    section = "hosts"

    def content(self) -> dict[str, Any]:
        host = get_host(self.actor, self.kwargs["id"])
        operations = visible_operations(self.actor).filter(subject_id=host.pk).order_by(*OPERATION_ORDER)
        history = list(operations[:HISTORY_LENGTH])
        health = list(health_history(self.actor, host.pk)[: HISTORY_LENGTH + 1])
        offers = offers_for(self.actor, host)
        return {
            "host": host,
            "offers": offers,
            "actions": grouped(offers),
            "cannot_edit": self.actor.lacks(Role.OPERATOR, host.site),
            "owned": owned_refusal(host, "Change the resource, or pause it to act here."),
            "history": history,
            "logs": logs_of(host),
            "compliance": host_compliance(host),
            "intake": Intake.objects.select_related("rule__image").filter(host=host).first(),
            "health_history": health[:HISTORY_LENGTH],
            "more_health": len(health) > HISTORY_LENGTH,
            "current": next((each for each in history if each.pk == host.operation_id), None),
            "culprit": next((each for each in history if each.error_detail == host.error_detail != ""), None),
            "drift": visible_drift(self.actor).filter(host=host).select_related("host").order_by("since"),
        }


class BiosSettings(Page):
    template = "console/hosts/bios.html"
    section = "hosts"

    def content(self) -> dict[str, Any]:
        host = get_host(self.actor, self.kwargs["id"])
        return {"host": host, "part": host_compliance(host).parts["bios"]}
