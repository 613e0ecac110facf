"""Keeps each user's saved views. They change nothing in the fleet, so they need no role and leave no event.

The console owns the list's parameters. It passes `clean`, which returns a query as it is stored or raises InvalidInput.
"""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from inventory.base.errors import Conflict, InvalidInput, NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import SavedView
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.saved_views import SavedViewSerializer

MAX_VIEWS = 100


def visible_views(actor: Actor) -> QuerySet[SavedView]:
    return SavedView.objects.filter(user=actor.user_id).order_by("name")


def get_view(actor: Actor, view_id: UUID | str) -> SavedView:
    if view := visible_views(actor).filter(pk=view_id).first():
        return view
    raise NotFound(f"You have no saved view with the id {view_id}.")


@transaction.atomic
def create_view(actor: Actor, data: Any, *, clean: Callable[[str], str], replace: bool = False) -> SavedView:
    """Save a view. With `replace`, it takes the place of the user's view of the same name."""
    values = validate(SavedViewSerializer, data)
    _lock(actor)
    view = visible_views(actor).filter(name=values["name"]).first() if replace else None
    if not view and visible_views(actor).count() >= MAX_VIEWS:
        raise Conflict(f"You have {MAX_VIEWS} saved views, which is the most. Delete one first.")
    return _store(actor, view or SavedView(user_id=actor.user_id), values, clean)


@transaction.atomic
def edit_view(actor: Actor, view_id: UUID | str, data: Any, *, clean: Callable[[str], str]) -> SavedView:
    values = validate(SavedViewSerializer, data, get_view(actor, view_id))
    _lock(actor)
    return _store(actor, get_view(actor, view_id), values, clean)


@transaction.atomic
def delete_view(actor: Actor, view_id: UUID | str) -> None:
    view = get_view(actor, view_id)
    _lock(actor)
    view.delete()


def _lock(actor: Actor) -> None:
    hold_until_commit(Lock.ACCOUNTS, f"saved views of {actor.user_id}")


def _store(actor: Actor, view: SavedView, values: dict[str, Any], clean: Callable[[str], str]) -> SavedView:
    view.name = values.get("name", view.name)
    if visible_views(actor).filter(name=view.name).exclude(pk=view.pk).exists():
        raise InvalidInput({"name": [f"You have a view named {view} already. Choose another name."]}, code="duplicate")
    if "query" in values:
        view.query = clean(values["query"])
    view.save()
    return view
