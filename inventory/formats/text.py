"""From bytes to text, in the encodings that editors and spreadsheets save."""

import codecs
import re

import chardet

from inventory.formats.records import Unreadable

# Only one single-byte encoding is offered, since the few accented letters of an inventory cannot tell them apart.
_WINDOWS = "cp1252"
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", _WINDOWS)
_NOT_TEXT = "This is not a text file or an .xlsx workbook. Give CSV, xlsx, YAML or JSON."
# Old tools end a file with NULs or a Ctrl-Z.
_PADDING = "\0\x1a"
_OTHER_FILES = {
    b"\xd0\xcf\x11\xe0": "This is an old .xls workbook, or an encrypted one. Save it as plain .xlsx or as CSV.",
    b"\x1f\x8b": "This file is compressed. Unpack it first.",
    b"%PDF": "This is a PDF. Give the spreadsheet, CSV, YAML or JSON that it was made from.",
    b"$ANSIBLE_VAULT": "This file is encrypted with Ansible Vault. Decrypt it first.",
}


def decode(content: bytes) -> tuple[str, bool]:
    """Return the text, and whether it is not Unicode and so was read as Windows-1252."""
    for start, message in _OTHER_FILES.items():
        if content.startswith(start):
            raise Unreadable("file", message)
    # The only accented letter may be the last, so the sample is all but the padding, and a newline. It ends before
    # the bytes do, which tells chardet that its last character may be incomplete.
    body = content.rstrip(_PADDING.encode())
    found = chardet.detect(body + b"\n\n", max_bytes=len(body) + 1, include_encodings=_ENCODINGS, compat_names=False)
    encoding = found["encoding"] or "utf-8"
    guessed = encoding == _WINDOWS
    if guessed and content.startswith(codecs.BOM_UTF8):
        raise _damaged(content, "utf-8")
    try:
        text = content.decode(encoding, "replace" if guessed else "strict")
    except UnicodeDecodeError:
        raise (_damaged(content, encoding) if found["encoding"] else Unreadable("file", _NOT_TEXT)) from None
    text = text.rstrip(_PADDING)
    if "\0" in text:
        raise Unreadable("file", _NOT_TEXT)
    if "\ufeff" in text:
        # Files that were joined keep their marks.
        text = re.sub(r"(?<![^\r\n])\ufeff+", "", text)
    return without_code_block(text), guessed


def _damaged(content: bytes, encoding: str) -> Unreadable:
    text = content.decode(encoding, "replace")
    line = line_at(text, text.find("\N{REPLACEMENT CHARACTER}"))
    return Unreadable(f"line {line}", "The text is damaged, or mixes encodings. Save it as UTF-8.")


def without_code_block(text: str) -> str:
    """Remove the Markdown fence of text that was copied from a wiki or a chat. Its lines keep their numbers."""
    opening = re.match(r"\s*+(```\w*)[ \t]*[\r\n]", text)
    if opening and (body := text.rstrip()).endswith(("\n```", "\r```")):
        return body[: opening.start(1)] + body[opening.end(1) : -3]
    return text


def with_newlines(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def line_at(text: str, position: int) -> int:
    return with_newlines(text[:position]).count("\n") + 1


# What `str.strip` removes, and the invisible characters that come with text copied from a web page.
_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"


def trim(text: str) -> str:
    return text.strip(_BLANKS)
