"""This module streams events as a file, reading and sending one part at a time."""

import csv
import io
import json
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, NamedTuple

from asgiref.sync import sync_to_async
from django.db.models import QuerySet

from inventory.base.connections import borrowed_connection
from inventory.formats.exports import whole_cell
from inventory.models import Event
from inventory.policy.access import Actor
from inventory.serializers.events import EventSerializer

PART_SIZE = 500
COLUMNS = ("seq", "time", "actor", "type", "object", "id", "reason", "request_id", "changes", "data", "token")


def _as_csv(events: Iterable[dict[str, Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([whole_cell(event[column]) for column in COLUMNS] for event in events)
    return text.getvalue()


def _as_lines(events: Iterable[dict[str, Any]]) -> str:
    return "".join(f"{json.dumps(event)}\n" for event in events)


class Format(NamedTuple):
    content_type: str
    heading: str
    write: Callable[[Iterable[dict[str, Any]]], str]


FORMATS = {
    "csv": Format("text/csv", ",".join(COLUMNS) + "\r\n", _as_csv),
    "jsonl": Format("application/x-ndjson", "", _as_lines),
}


async def exported(actor: Actor, events: QuerySet[Event], form: Format) -> AsyncIterator[str]:
    """Yield the file in parts. This is asynchronous, since Django would buffer any other iterator before sending it."""

    def part_after(seq: int) -> tuple[str, int | None]:
        # A slow reader holds no connection.
        with borrowed_connection():
            rows = list(events.filter(seq__gt=seq).order_by("seq")[:PART_SIZE])
        shown: Any = EventSerializer(rows, many=True, context={"actor": actor}).data
        return form.write(shown), rows[-1].seq if len(rows) == PART_SIZE else None

    yield form.heading
    cursor: int | None = 0
    while cursor is not None:
        text, cursor = await sync_to_async(part_after)(cursor)
        yield text
