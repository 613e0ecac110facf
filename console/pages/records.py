"""What the pages of sites and of Ironics share."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse

from console.pages.dialogs import Dialog
from inventory.access import Actor
from inventory.models import Role, Site
from inventory.services.sites import visible_sites

Row = TypeVar("Row")


class RecordDialog(Dialog):
    """Changes a record at once. Its `submit` gives the address to go on to."""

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
    """On a refresh, the rows on screen keep their places and new ones join at the end."""
    places = {shown: place for place, shown in enumerate(request.headers.get("Ironyard-Rows", "").split())}
    return sorted(rows, key=lambda row: places.get(str(key(row)), len(places)))
