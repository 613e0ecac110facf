"""The pages of sites and of Ironics share these helpers."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse

from console.pages.common.dialog import Dialog
from inventory.models import Role, Site
from inventory.policy.access import Actor
from inventory.services.sites import visible_sites

Row = TypeVar("Row")


class RecordDialog(Dialog):
    """This dialog changes a record at once. Its `submit` returns the URL to go to."""

    def lead_to(self, address: Any, /) -> HttpResponse:
        return self.go_to(address)


def why_not(actor: Actor, role: Role, site: Site | None = None) -> str | None:
    refused = actor.lacks(role, site)
    return refused.detail if refused else None


def why_not_add_ironic(actor: Actor) -> str | None:
    if any(actor.may(Role.ADMIN, site.pk) for site in visible_sites(actor)):
        return None
    return why_not(actor, Role.ADMIN) or "An Ironic belongs to a site. Add a site first."


def in_place(request: HttpRequest, rows: list[Row], key: Callable[[Row], int]) -> list[Row]:
    """Sort the rows so that those on screen keep their places after a refresh, and new ones join at the end."""
    places = {shown: place for place, shown in enumerate(request.headers.get("Ironyard-Rows", "").split())}
    return sorted(rows, key=lambda row: places.get(str(key(row)), len(places)))
