"""A list page is live. When it is refreshed, the rows on screen keep their places, whatever has become of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import django_filters
from django.core.exceptions import ValidationError
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict

from console.filters import filtered
from console.pages.common.base import Page
from console.paging import page_of
from inventory.base.errors import InvalidInput
from inventory.base.sql import one_snapshot

PAGE_SIZE = 50


@dataclass(frozen=True)
class Row:
    id: Any
    # None once it is gone.
    object: Any
    matches: bool = True


@dataclass(frozen=True)
class Listing:
    rows: list[Row] = field(default_factory=list)
    next: str | None = None
    previous: str | None = None
    total: int = 0
    # Rows that belong on this page and have no place on it yet.
    waiting: int = 0

    @property
    def departed(self) -> int:
        return sum(not row.matches for row in self.rows)


@dataclass(frozen=True)
class Choice:
    value: str
    chosen: bool
    label: str


@dataclass(frozen=True)
class Menu:
    name: str
    title: str
    choices: list[Choice]


class ListPage(Page):
    filter_set: type[django_filters.FilterSet]
    order: tuple[str, ...]
    # Empty if its rows have no state.
    states: list[str] = []
    # Whether new rows may join at the end. In a list that starts with the newest they would look old there.
    grows_at_end = False
    # Filters that the template gives a text box, as it does `q`.
    searches: tuple[str, ...] = ()
    errors: dict[str, list[str]] | None = None

    def visible(self) -> QuerySet[Any]:
        raise NotImplementedError

    def menus(self) -> list[Menu]:
        return []

    def arranged(self, rows: QuerySet[Any], query: QueryDict) -> tuple[QuerySet[Any], tuple[str, ...]]:
        """Return the rows that the query's page is taken from, with what sorting needs, and the fields to sort by."""
        return rows, self.order

    def count_states(self, query: QueryDict) -> Mapping[str, int]:
        rows = self._matching(query).prefetch_related(None).order_by()
        return dict(rows.values_list("state").annotate(rows=Count("*")))

    def menu(self, name: str, title: str, values: Any) -> Menu:
        """Build a filter menu. `values` may be a dictionary, which gives each value a label."""
        chosen, labels = self.request.GET.get(name, ""), values if isinstance(values, dict) else {}
        # A value from the address stays in sight even if nothing has it.
        offered = dict.fromkeys([*values, chosen] if chosen else values)
        return Menu(name, title, [Choice(value, value == chosen, labels.get(value, value)) for value in offered])

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        try:
            return self.show()
        except InvalidInput as refusal:
            self.errors = refusal.errors
            return self.show(400)

    def content(self) -> dict[str, Any]:
        query, menus = self.request.GET, self.menus()
        in_use = [(name, value) for name in self.filter_set.base_filters for value in query.getlist(name) if value]
        controlled = {"q", "state", *(menu.name for menu in menus), *self.searches}
        controls = {
            "menus": menus,
            "is_filtered": bool(in_use or query.get("cursor")),
            "chips": [(name, value) for name, value in in_use if name not in controlled],
        }
        if self.errors:
            return controls | {"listing": Listing(), "errors": self.errors}
        if not self.states:
            return controls | {"listing": self._listing(self._matching(query).count())}
        chosen = [state for state in self.states if state in query.getlist("state")]
        # A list may find its rows through what it has counted.
        with one_snapshot():
            counts = self._counts()
            listing = self._listing(sum(counts[state] for state in chosen or counts))
        return controls | {
            "counts": [(state, count, state in chosen) for state, count in counts.items()],
            "any_state": not chosen,
            "in_any_state": sum(counts.values()),
            "listing": listing,
        }

    def _matching(self, query: QueryDict) -> QuerySet[Any]:
        return filtered(self.filter_set, query, self.visible(), actor=self.actor)

    def _counts(self) -> dict[str, int]:
        query = self.request.GET.copy()
        query.pop("state", None)
        found = self.count_states(query)
        return {state: found.get(state, 0) for state in self.states}

    def _listing(self, total: int) -> Listing:
        matching = self._matching(self.request.GET)
        # The ids on screen come back in a header, which bounds the size of a page.
        query = self.request.GET.copy()
        query["limit"] = str(PAGE_SIZE)
        page = page_of(*self.arranged(matching, query), query)
        if not (on_screen := self._on_screen()):
            return Listing([Row(row.pk, row) for row in page.rows], page.next, page.previous, total)

        known = {row.pk: row for row in page.rows}
        arrivals = [Row(key, row) for key, row in known.items() if key not in on_screen]
        matches = set(known)
        if elsewhere := set(on_screen) - matches:
            known |= self.visible().in_bulk(elsewhere)
            matches |= set(matching.filter(pk__in=elsewhere).values_list("pk", flat=True))
        room = PAGE_SIZE - len(on_screen) if self.grows_at_end else 0
        rows = [Row(key, known.get(key), key in matches) for key in on_screen] + arrivals[:room]
        return Listing(rows, page.next, page.previous, total, waiting=len(arrivals[room:]))

    def _on_screen(self) -> list[Any]:
        read = self.visible().model._meta.pk.to_python
        try:
            return [read(key) for key in self.request.headers.get("Ironyard-Rows", "").split()[:PAGE_SIZE]]
        except ValidationError:
            return []
