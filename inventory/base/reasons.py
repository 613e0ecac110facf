"""Holds the reason for the current change, which events, operations and batches record."""

from collections.abc import Iterator
from contextlib import contextmanager

from inventory.base import context
from inventory.base.errors import InvalidInput

MAX_LENGTH = 500


def validate_reason(text: str, field: str) -> str:
    """Return the reason as one line of visible characters, so that it cannot pass for something else in a log."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    if len(line) > MAX_LENGTH:
        raise InvalidInput({field: [f"Shorten the reason to {MAX_LENGTH} characters."]})
    return line


@contextmanager
def with_reason(reason: str) -> Iterator[None]:
    token = context.reason.set(reason)
    try:
        yield
    finally:
        context.reason.reset(token)
