"""From bytes to text, in the encodings that editors and spreadsheets save."""

import codecs
import re

from inventory.formats.records import Unreadable

# UTF-32 first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "This is an old .xls workbook, or an encrypted one. Save it as plain .xlsx or as CSV.",
    b"\x1f\x8b": "This file is compressed. Unpack it first.",
    b"%PDF": "This is a PDF. Give the spreadsheet, CSV, YAML or JSON that it was made from.",
    b"$ANSIBLE_VAULT": "This file is encrypted with Ansible Vault. Decrypt it first.",
}


def decode(content: bytes) -> tuple[str, bool]:
    """The text, and whether its encoding is a guess."""
    for start, message in _OTHER_FILES.items():
        if content.startswith(start):
            raise Unreadable("file", message)
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None) or _wide(content)
    try:
        text, guessed = content.decode(encoding or "utf-8"), False
    except UnicodeDecodeError as error:
        if encoding:
            line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
            raise Unreadable(f"line {line}", "The text is damaged, or mixes encodings. Save it as UTF-8.") from None
        # A detector cannot tell single-byte encodings apart by the few letters that an inventory has.
        text, guessed = content.decode("cp1252", "replace"), True
    text = text.rstrip("\0\x1a")
    if "\0" in text:
        raise Unreadable("file", "This is not a text file or an .xlsx workbook. Give CSV, xlsx, YAML or JSON.")
    if "\ufeff" in text:
        # Files that were joined keep their marks.
        text = re.sub(r"(?<![^\r\n])\ufeff+", "", text)
    return _unfenced(text), guessed


def _unfenced(text: str) -> str:
    """Without the Markdown fence of text that was copied from a wiki or a chat. Its lines keep their numbers."""
    opening = re.match(r"\s*+(```\w*)[ \t]*[\r\n]", text)
    if opening and (body := text.rstrip()).endswith(("\n```", "\r```")):
        return body[: opening.start(1)] + body[opening.end(1) : -3]
    return text


def _wide(content: bytes) -> str | None:
    """UTF-16 with no mark: mostly ASCII, so every other byte is zero."""
    even, odd = content[0:400:2], content[1:400:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 > odd.count(0) else None


def with_newlines(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def line_at(text: str, position: int) -> int:
    return with_newlines(text[:position]).count("\n") + 1


# What `str.strip` removes, and the invisible characters that come with text copied from a web page.
_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"


def trim(text: str) -> str:
    return text.strip(_BLANKS)
