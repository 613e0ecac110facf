"""Reads hosts from the rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from inventory.formats.collector import Collector, Draft
from inventory.formats.columns import Columns, columns_of, fields_named, fill, is_name_title
from inventory.formats.fields import VERBATIM_FIELDS, Verbatim, says_nothing
from inventory.formats.records import Unreadable
from inventory.formats.text import trim

# How far down the header may be, in rows that are not blank.
HEADER_ROWS = 50
_ADDRESSES = {"boot_mac", "bmc_address"}
_LOOKS_LIKE_DATA = re.compile(r"://|\d\.\d+\.\d+\.\d|(?:[:-][0-9A-Fa-f]{2}){5}|[0-9A-Fa-f]{12}")
# What a spreadsheet saves to a text file for a formula that failed, in English, German and French.
_FAILED_FORMULA = re.compile(
    r"#(NAME|NOM)\?|#(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR|BEZUG|WERT|ZAHL|VALEUR)!|Err:5\d\d"
)


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    cells: Sequence[str]


class Number(str):
    """A cell that the spreadsheet holds as a whole number, so that leading zeros may be gone."""


class Converted(str):
    """A cell that the spreadsheet holds as a fraction or a truth value, whatever was typed."""


class Lost(str):
    """A cell with no text to read: a date, a time, an error, or a formula that was never calculated."""


def find_header(rows: Sequence[Row]) -> tuple[int, int] | None:
    """Return the header's position and how many fields it names, or None if there is no header."""
    named = [fields_named(row.cells) for row in rows[:HEADER_ROWS]]
    for position, names in enumerate(named):
        if "name" in names and names & _ADDRESSES:
            return position, len(names)
    best = max(range(len(named)), key=lambda position: len(named[position]), default=0)
    if named and (len(named[best]) > 1 or (best == 0 and named[0] == {"name"} and len(rows[0].cells) == 1)):
        return best, len(named[best])
    return None


def read_table(rows: Sequence[Row], collector: Collector, format_name: str, *, separated: bool) -> None:
    """Read the hosts of `rows`, which start at the header and include no blank ones.

    In `separated` text a stray separator shifts cells, so each row's width is checked too.
    """
    header = rows[0]
    columns = _columns(header, collector)
    collector.recognise(columns.dialect or format_name)
    collector.expect(len(rows) - 1)
    usual_width = Counter(len(row.cells) for row in rows[1:]).most_common(1)[0][0] if len(rows) > 1 else 0
    for row in rows[1:]:
        if _is_header(row):
            # Tables that were pasted one under another need not order their columns alike.
            header, columns = row, _columns(row, collector)
        elif _is_note(row, header, columns, collector):
            continue
        elif separated and _is_too_wide(row, header, usual_width):
            collector.error(
                row.where,
                f"This row has {len(row.cells)} cells, which do not fit the header's {len(header.cells)}. "
                "Put a value that holds the separator in double quotes.",
            )
        elif separated and len(row.cells) <= columns.positions.get("bmc_password", -1):
            # No cell is repeated, not even the name: any of them may be the password.
            collector.error(
                row.where,
                f"This row has {len(row.cells)} of the header's {len(header.cells)} cells, so its password may be "
                "in another column. Give it a cell for each column, even if that is empty.",
            )
        else:
            draft = Draft(row.where)
            if separated and len(row.cells) <= max(columns.positions.values()):
                draft.warn("This row has fewer cells than the header. Check that none is missing in the middle.")
            fill(draft, _values(row, columns, draft), columns, collector)
            draft.take_marks({key: row.cells[at] for key, at in columns.spare_marks.items() if at < len(row.cells)})
            collector.add(draft)


def _columns(header: Row, collector: Collector) -> Columns:
    columns = columns_of(header.cells, header.where, collector)
    if "name" not in columns.positions:
        raise Unreadable(header.where, "The header has no column for the hosts' names. Add one, called name.")
    return columns


def _is_header(row: Row) -> bool:
    # A host may be called "node", with the user "ilo".
    if any(_LOOKS_LIKE_DATA.search(cell) or cell.lower() in ("true", "false") for cell in row.cells):
        return False
    if not any(map(is_name_title, row.cells)):
        return False
    names = fields_named(row.cells)
    return bool(names & _ADDRESSES)


def _is_lost(cell: str) -> bool:
    return isinstance(cell, Lost) or bool(_FAILED_FORMULA.fullmatch(trim(cell)))


def _is_note(row: Row, header: Row, columns: Columns, collector: Collector) -> bool:
    filled = [cell for cell in map(trim, row.cells) if cell]
    if trim(row.cells[0]).startswith("#") and not _is_lost(row.cells[0]):
        first_is_checked = 0 in (columns.positions["name"], columns.positions.get("boot_mac"))
        if first_is_checked or len(filled) == 1:
            return True
    if len(filled) == 1 and len(header.cells) > 1 and " " in filled[0] and not _LOOKS_LIKE_DATA.search(filled[0]):
        collector.warn(row.where, "This row has only a heading or a note, and is skipped.")
        return True
    return False


def _is_too_wide(row: Row, header: Row, usual_width: int) -> bool:
    width = len(header.cells)
    if len(row.cells) > max(width, usual_width):
        # Even a blank extra cell may be the last one, pushed out.
        return True
    return any(map(trim, row.cells[width:]))


def _values(row: Row, columns: Columns, draft: Draft) -> dict[str, str]:
    values = {}
    for field, position in columns.positions.items():
        cell = row.cells[position] if position < len(row.cells) else ""
        if _is_lost(cell) or (field == "bmc_password" and isinstance(cell, Converted)):
            draft.error(
                f"{field}: The spreadsheet holds a date, an error, a bare formula or another value that is not what "
                "was typed. Format the column as text, and enter it again."
            )
        elif field == "bmc_password":
            values[field] = _password(cell, row, draft)
        else:
            # 5254001234e2 is a MAC, and also the number 525400123400.
            if field == "boot_mac" and isinstance(cell, Number) and len(cell) == 12 and cell.endswith("00"):
                draft.warn("boot_mac: The cell is a number, which may have had an 'e' in it. Check the MAC.")
            values[field] = _unescaped(cell, field)
    return values


def _unescaped(cell: str, field: str) -> str:
    """Remove the escape that keeps a cell from being read as a formula, a number or a placeholder."""
    cell = trim(cell)
    if cell.startswith("'") and cell[1:] and says_nothing(cell[1:]) and field in VERBATIM_FIELDS:
        return Verbatim(cell[1:])
    if cell.startswith("'") and cell[1:2] in ("=", "+", "-", "@", "\t", "\r", "'"):
        return cell[1:]
    return cell[2:-1] if re.fullmatch(r'="[^"]*"', cell) else cell


def _password(cell: str, row: Row, draft: Draft) -> str:
    """Read a password without unescaping it. Exports hold no passwords, so a leading quote is the password's own."""
    password = trim(cell)
    if isinstance(cell, Number) or re.fullmatch(r"[0-9][.,][0-9]+E\+[0-9]+", password):
        draft.warn("bmc_password: The cell became a number, which can lose digits. Format the column as text.")
    elif re.fullmatch(r'="[^"]*"|\'[-=+@0-9].*', password):
        draft.warn("bmc_password: It starts like a spreadsheet's escape, and is read as written, with that start.")
    elif password and password != cell and sum(other != trim(other) for other in row.cells) == 1:
        draft.warn("bmc_password: Spaces around it were dropped. If they belong to it, set it after the import.")
    return password
