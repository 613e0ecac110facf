"""Why the running code changes things. Events, operations and batches take it from here."""

from collections.abc import Iterator
from contextlib import contextmanager

from inventory import context
from inventory.errors import InvalidInput

MAX_LENGTH = 500


def checked_reason(text: str, field: str) -> str:
    """As one line of visible characters, so that it cannot pass for something else in a log."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    if len(line) > MAX_LENGTH:
        raise InvalidInput({field: [f"Shorten the reason to {MAX_LENGTH} characters."]})
    return line


@contextmanager
def because(reason: str) -> Iterator[None]:
    token = context.reason.set(reason)
    try:
        yield
    finally:
        context.reason.reset(token)
