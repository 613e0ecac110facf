"""Reads rows from text with commas, semicolons, tabs or bars between its cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from inventory.formats import limits
from inventory.formats.collector import Collector
from inventory.formats.openstack import bifrost_start, read_bifrost_rows
from inventory.formats.records import Unreadable
from inventory.formats.tables import HEADER_ROWS, Row, find_header, read_table
from inventory.formats.text import trim

_SEPARATORS = ",;\t|"


def read_delimited(text: str, collector: Collector) -> bool:
    """Read the text's hosts into the collector. Return False if the text is not a table."""
    start = text[: limits.MIB]
    samples = {separator: _sample(start, separator) for separator in _SEPARATORS}
    headers = {separator: header for separator, rows in samples.items() if (header := find_header(rows))}
    if headers:
        # A header that splits at commas may be padded with tabs, never the reverse, so the first best wins.
        separator = max(headers, key=lambda each: headers[each][1])
        rows = _all_rows(text, separator)
        position, _ = find_header(rows) or headers[separator]
        read_table(rows[position:], collector, "tsv" if separator == "\t" else "csv", separated=True)
        return True
    for separator, sample in samples.items():
        if (first := bifrost_start(sample)) is not None:
            read_bifrost_rows(_all_rows(text, separator)[first:], collector)
            return True
    return False


def _sample(text: str, separator: str) -> list[Row]:
    rows = []
    try:
        for row in islice(_rows(text, separator, strict=False), HEADER_ROWS):
            rows.append(row)
    except Unreadable:
        pass
    return rows


def _all_rows(text: str, separator: str) -> list[Row]:
    if text.count(separator) > limits.MAX_VALUES:
        raise limits.too_many(limits.MAX_VALUES, "cells")
    if max(text.count("\n"), text.count("\r")) > 2 * limits.MAX_SHEET_ROWS:
        raise limits.too_many(2 * limits.MAX_SHEET_ROWS, "lines")
    rows = list(islice(_rows(text, separator, strict=True), limits.MAX_ROWS + 1))
    if len(rows) > limits.MAX_ROWS:
        raise limits.too_many(limits.MAX_HOSTS, "hosts", rows[-1].where)
    return rows


def _rows(text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    """Yield the rows that are not blank, numbered as a spreadsheet would show them."""
    if '"' in text:
        # csv would keep the quotes of a cell that has spaces around it.
        edge, pad = rf"[{separator}\r\n]", "[ \xa0]*+" if separator == "\t" else "[ \xa0\t]*+"
        text = re.sub(rf'(?:\A|(?<={edge})){pad}("(?:[^"]++|"")*+"){pad}(?={edge}|\Z)', r"\1", text)
    lines = io.StringIO(text.replace("\r\r\n", "\n"), newline="")
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=separator, strict=strict), 1):
            if any(map(trim, cells)):
                yield Row(f"row {number}", cells)
    except csv.Error:
        raise Unreadable(
            f"row {number + 1}",
            f"A double quote here is not closed at the end of its cell, or a cell has over {csv.field_size_limit():,} "
            'characters. Put the whole cell in quotes, and write "" for a quote inside it.',
        ) from None
