"""Parses MAC addresses in any spelling into one normal form."""

import re

_SPELLINGS = re.compile(
    r"[0-9a-f]{12}"
    r"|[0-9a-f]{2}([:\- .])[0-9a-f]{2}(\1[0-9a-f]{2}){4}"
    r"|[0-9a-f]{4}([.\-:])[0-9a-f]{4}\3[0-9a-f]{4}"
    r"|[0-9a-f]{6}[-:][0-9a-f]{6}"
)


def parse_mac(text: str) -> str | None:
    """Return the MAC in lower case with colons, or None for an empty or all-zero address, which means unknown."""
    text = text.strip().lower()
    if not text:
        return None
    if not _SPELLINGS.fullmatch(text):
        raise ValueError("This is not a MAC address. Give twelve hexadecimal digits, such as 52:54:00:12:34:56.")
    digits = re.sub(r"[^0-9a-f]", "", text)
    if int(digits, 16) == 0:
        return None
    return ":".join(digits[start : start + 2] for start in range(0, 12, 2))


def reported_mac(value: object) -> str | None:
    """Parse a MAC that a machine reported. Anything unreadable gives None."""
    try:
        return parse_mac(value) if isinstance(value, str) else None
    except ValueError:
        return None


def written_mac(text: str) -> str | None:
    """Parse a MAC from a file, also in the spellings that other tools, word processors and spreadsheets leave."""
    text = re.sub("[\u2010-\u2015\u2212]", "-", text.strip().lower()).removeprefix("'").removeprefix("0x")
    if re.fullmatch(r"[0-9a-f]{1,2}(:[0-9a-f]{1,2}){5}", text):
        text = "".join(group.zfill(2) for group in text.split(":"))
    elif wrapped := re.fullmatch(r"01-((?:[0-9a-f]{2}-){5}[0-9a-f]{2})|([0-9]{12})[.,]0+", text):
        text = wrapped[1] or wrapped[2]
    elif re.fullmatch(r"[0-9]{2,11}([.,]0+)?|[0-9]([.,][0-9]+e\+?|e\+)[0-9]+", text):
        raise ValueError(
            "This MAC has lost digits, as happens when a spreadsheet takes it for a number. "
            "Format the column as text and enter the MAC again, with colons."
        )
    return parse_mac(text)
