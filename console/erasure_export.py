"""Streams the records of erasures as a file, reading and sending one part at a time."""

import csv
import io
import json
from collections.abc import AsyncIterator, Iterable
from typing import Any

from asgiref.sync import sync_to_async
from django.db.models import QuerySet
from django.http import QueryDict

from console.filters import ERASURE_ORDER
from console.paging import page_of
from inventory.base.connections import borrowed_connection
from inventory.formats.exports import whole_cell
from inventory.models import Erasure
from inventory.serializers.erasures import ErasureSerializer

PART_SIZE = 500
CONTENT_TYPES = {"csv": "text/csv", "json": "application/json"}


async def exported(erasures: QuerySet[Erasure], format_name: str) -> AsyncIterator[str]:
    """Yield the file in parts. This is asynchronous, since Django would buffer any other iterator before sending it."""
    if format_name == "csv":
        yield _as_csv([ErasureSerializer().fields])
        async for records in _parts(erasures):
            yield _as_csv(record.values() for record in records)
        return
    yield "["
    separator = "\n"
    async for records in _parts(erasures):
        yield separator + ",\n".join(map(json.dumps, records))
        separator = ",\n"
    yield "\n]\n"


def _as_csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(whole_cell, row) for row in rows)
    return text.getvalue()


async def _parts(erasures: QuerySet[Erasure]) -> AsyncIterator[list[dict[str, Any]]]:
    def part_at(cursor: str) -> tuple[Any, str | None]:
        # A slow reader holds no connection.
        with borrowed_connection():
            page = page_of(erasures, ERASURE_ORDER, QueryDict(f"cursor={cursor}"), PART_SIZE)
        return ErasureSerializer(page.rows, many=True).data, page.next

    cursor: str | None = ""
    while cursor is not None:
        records, cursor = await sync_to_async(part_at)(cursor)
        if records:
            yield records
