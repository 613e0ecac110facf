"""MAC addresses in any spelling, kept in one."""

import re

_SPELLINGS = re.compile(
    r"[0-9a-f]{12}"
    r"|[0-9a-f]{2}([:\- .])[0-9a-f]{2}(\1[0-9a-f]{2}){4}"
    r"|[0-9a-f]{4}([.\-:])[0-9a-f]{4}\3[0-9a-f]{4}"
    r"|[0-9a-f]{6}[-:][0-9a-f]{6}"
)


def parse_mac(text: str) -> str | None:
    """Lower case with colons. An empty or all-zero address means unknown."""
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
    """A MAC that a machine reported, where anything unreadable means unknown."""
    try:
        return parse_mac(value) if isinstance(value, str) else None
    except ValueError:
        return None
