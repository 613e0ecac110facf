"""Keyset paging is as fast on the last page as on the first, and is not upset by rows that come and go meanwhile."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.utils.http import urlsafe_base64_decode, urlsafe_base64_encode

from inventory.base.errors import InvalidInput

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
_AFTER, _BEFORE = "after", "before"


@dataclass(frozen=True)
class Page:
    rows: list[Any]
    next: str | None
    previous: str | None


def page_of(rows: QuerySet[Any], order: Sequence[str], query: QueryDict, default_limit: int = DEFAULT_LIMIT) -> Page:
    """Return the page that the query's `cursor` and `limit` name. No two rows may be equal in `order`."""
    limit, (direction, place) = _limit(query.get("limit"), default_limit), _start(query, order)
    found = list(rows_for_page(rows, order, query, default_limit))
    more, found = len(found) > limit, found[:limit]
    if direction == _BEFORE:
        found.reverse()
    has_next, has_previous = (more, bool(place)) if direction == _AFTER else (True, more)
    return Page(
        found,
        next=_cursor(_AFTER, found[-1], order) if found and has_next else None,
        previous=_cursor(_BEFORE, found[0], order) if found and has_previous else None,
    )


def rows_for_page(
    rows: QuerySet[Any], order: Sequence[str], query: QueryDict, default_limit: int = DEFAULT_LIMIT
) -> QuerySet[Any]:
    """Return a query for the page's rows, from the cursor outwards, and for one more if others follow."""
    limit, (direction, place) = _limit(query.get("limit"), default_limit), _start(query, order)
    walk = list(order) if direction == _AFTER else [_reversed(field) for field in order]
    try:
        rest = rows.filter(_beyond(walk, place)) if place else rows
    except (ValidationError, ValueError, OverflowError):
        raise _bad_cursor() from None
    return rest.order_by(*walk)[: limit + 1]


def _start(query: QueryDict, order: Sequence[str]) -> tuple[str, list[str]]:
    cursor = query.get("cursor")
    return _read_cursor(cursor, len(order)) if cursor else (_AFTER, [])


def _limit(text: str | None, default: int) -> int:
    if not text:
        return default
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_LIMIT):
        raise InvalidInput({"limit": [f"Give a whole number from 1 to {MAX_LIMIT}."]})
    return int(text)


def _reversed(field: str) -> str:
    return field[1:] if field.startswith("-") else f"-{field}"


def _beyond(order: Sequence[str], place: Sequence[str]) -> Q:
    field, beyond = order[0].lstrip("-"), "lt" if order[0].startswith("-") else "gt"
    strictly = Q(**{f"{field}__{beyond}": place[0]})
    if len(order) == 1:
        return strictly
    # The first half is what lets an index start at the cursor.
    return Q(**{f"{field}__{beyond}e": place[0]}) & (strictly | _beyond(order[1:], place[1:]))


def _cursor(direction: str, row: Any, order: Sequence[str]) -> str:
    place = [str(reduce(getattr, field.lstrip("-").split("__"), row)) for field in order]
    return urlsafe_base64_encode(json.dumps([direction, *place], separators=(",", ":")).encode())


def _read_cursor(cursor: str, length: int) -> tuple[str, list[str]]:
    try:
        direction, *place = json.loads(urlsafe_base64_decode(cursor))
        readable = b"\0" not in "".join(place).encode()
    except (ValueError, TypeError, RecursionError):
        raise _bad_cursor() from None
    if not readable or direction not in (_AFTER, _BEFORE) or len(place) != length:
        raise _bad_cursor()
    return direction, place


def _bad_cursor() -> InvalidInput:
    return InvalidInput({"cursor": ["This is not a cursor of this list. Leave it out to start from the first page."]})
