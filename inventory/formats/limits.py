"""Limits on the size of an inventory file. Each leaves room for 50,000 hosts in any format."""

from inventory.formats.records import Unreadable

MIB = 2**20

MAX_BYTES = 128 * MIB
MAX_HOSTS = 100_000
# Rows that hold something: the hosts, with room for titles and notes.
MAX_ROWS = MAX_HOSTS + 1_000
# Blank ones too. A spreadsheet has no more.
MAX_SHEET_ROWS = 2**20
# Cells of a table; keys, scalars, lists and mappings of a document.
MAX_VALUES = 10_000_000
MAX_DEPTH = 64
MAX_UNZIPPED_BYTES = 256 * MIB
MAX_ZIP_MEMBERS = 1_000


def max_alias_characters(size: int) -> int:
    """Return how much text YAML aliases may repeat. It depends on the file's size, so a small file stays cheap."""
    return min(MIB + 20 * size, MAX_BYTES)


def max_unzipped_bytes(size: int) -> int:
    return min(4 * MIB + 100 * size, MAX_UNZIPPED_BYTES)


def too_many(limit: int, things: str, where: str = "file") -> Unreadable:
    return Unreadable(where, f"The file has more than {limit:,} {things}, which is the limit. Split it.")
