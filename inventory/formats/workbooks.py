"""Reads rows from an .xlsx workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

# It parses with defusedxml where that is installed, which is why the project depends on it.
from openpyxl import load_workbook

from inventory.formats import limits
from inventory.formats.collector import Collector
from inventory.formats.records import Unreadable
from inventory.formats.tables import Converted, Lost, Number, Row, find_header, read_table
from inventory.formats.text import trim

_FILLED_ROW = re.compile(rb"</(?:v|is)></c>(?:<c [^<>]*/>)*+</row>")
_UNCALCULATED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


@dataclass(frozen=True)
class _Sheet:
    title: str
    hidden: bool
    rows: list[Row]


def read_workbook(content: bytes, collector: Collector) -> None:
    try:
        sheets = _sheets(content)
    except Unreadable:
        raise
    except Exception:
        # zipfile, zlib, the XML parser and openpyxl each have errors of their own for a damaged file.
        raise Unreadable(
            "file", "This zip file is not an .xlsx workbook, or is damaged. Save it again as .xlsx or as CSV."
        ) from None
    tables = [(sheet, header[0]) for sheet in sheets if (header := find_header(sheet.rows))]
    shown = [(sheet, start) for sheet, start in tables if not sheet.hidden]
    if not shown:
        collector.recognise("xlsx")
        raise Unreadable("file", "No visible sheet has a header of host fields. Add one, such as name, boot_mac.")
    for sheet, start in shown:
        if len(shown) > 1:
            collector.warn(f"sheet {sheet.title}", "Several sheets list hosts, and this one is read with the others.")
        read_table(sheet.rows[start:], collector, "xlsx", separated=False)
    read = {sheet.title for sheet, _ in shown}
    for sheet in sheets:
        if sheet.title not in read and sheet.rows:
            reason = "is hidden" if sheet.hidden else "has no header of host fields"
            collector.warn(f"sheet {sheet.title}", f"This sheet {reason}, and is not read.")


def _sheets(content: bytes) -> list[_Sheet]:
    unpacked, uncalculated = _unpacked(content)
    # With `data_only`, a formula that has no stored result would read as an empty cell.
    with closing(load_workbook(unpacked, read_only=True, data_only=not uncalculated, keep_links=False)) as book:
        budget = _Budget()
        return [
            _Sheet(sheet.title, sheet.sheet_state != "visible", list(_rows(sheet, len(book.worksheets) > 1, budget)))
            for sheet in book.worksheets
        ]


def _unpacked(content: bytes) -> tuple[io.BytesIO, bool]:
    """Return an uncompressed copy, whose stated sizes are true, and whether it has a formula with no result."""
    copy, rows, tags, uncalculated = io.BytesIO(), 0, 0, False
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(copy, "w") as target:
        members = source.infolist()
        if len(members) > limits.MAX_ZIP_MEMBERS:
            raise limits.too_many(limits.MAX_ZIP_MEMBERS, "zipped parts")
        if sum(member.file_size for member in members) > (allowed := limits.max_unzipped_bytes(len(content))):
            raise limits.too_many(allowed, "bytes when unzipped")
        for member in {member.filename: member for member in members}.values():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            with source.open(member) as part:
                data = part.read(member.file_size)
            if member.filename.endswith(".xml"):
                rows += sum(1 for _ in _FILLED_ROW.finditer(data))
                tags += data.count(b"<") - data.count(b"</")
                uncalculated = uncalculated or (b"</f>" in data and bool(_UNCALCULATED.search(data)))
            if rows > limits.MAX_ROWS:
                raise limits.too_many(limits.MAX_ROWS, "rows")
            if tags > limits.MAX_VALUES:
                raise limits.too_many(limits.MAX_VALUES, "XML elements")
            target.writestr(member.filename, data)
    return _MeteredFile(copy.getvalue()), uncalculated


class _MeteredFile(io.BytesIO):
    """Limits how much is read, since many sheets may share one part, which would be parsed again for each."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        # A sound workbook needs two passes: each sheet is read once for its size, and once for its rows.
        self._bytes_left = 4 * len(content)

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise zipfile.BadZipFile("Parts of the workbook are read again and again.")
        return data


class _Budget:
    """Counts cells and characters as they expand, since a few bytes can name a far cell or repeat a long string."""

    def __init__(self) -> None:
        self.cells = self.characters = 0

    def spend(self, cells: int, characters: int) -> None:
        self.cells += cells
        self.characters += characters
        if self.cells > limits.MAX_VALUES:
            raise limits.too_many(limits.MAX_VALUES, "cells")
        if self.characters > limits.MAX_BYTES:
            raise limits.too_many(limits.MAX_BYTES, "characters")


def _rows(sheet: Any, one_of_several: bool, budget: _Budget) -> Iterator[Row]:
    # Some programs state a wrong size, which would cut rows off.
    sheet.reset_dimensions()
    prefix = f"sheet {sheet.title}, " if one_of_several else ""
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > limits.MAX_SHEET_ROWS:
            raise limits.too_many(limits.MAX_SHEET_ROWS, "rows in a sheet")
        cells = [_text(cell) for cell in row]
        budget.spend(len(cells) or 1, sum(map(len, cells)))
        if any(map(trim, cells)):
            yield Row(f"{prefix}row {number}", cells)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type in ("e", "f", "d"):
        return Lost("?")
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not float(value).is_integer() or abs(value) >= 10**15:
        return Converted(value)
    # A format of zeros is how people keep the leading ones in sight.
    shown = cell.number_format or ""
    return Number(str(int(value)).zfill(shown.count("0") if re.fullmatch(r'[0:\\"-]{1,40}', shown) else 0))
