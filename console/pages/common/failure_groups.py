"""This module groups failures and refusals by cause, so that a thousand of them read as two or three."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from inventory.models import Batch, OperationState

_WORD = re.compile(r"[\w-]+(?:\.[\w-]+)*")
# UUIDs, MACs and IPv4 addresses.
_IDENTIFIER = re.compile(
    r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{2}(?::[0-9a-f]{2}){5}|\d{1,3}(?:\.\d{1,3}){3})\b", re.I
)


class Failure(NamedTuple):
    name: str
    code: str
    detail: str
    host_id: UUID | None
    operation_id: UUID | None = None


@dataclass
class Cause:
    code: str
    text: str
    failures: list[Failure] = field(default_factory=list)


def _in_general(failure: Failure) -> str:
    text = _WORD.sub(lambda word: "the host" if word[0] == failure.name else word[0], failure.detail)
    text = re.sub(r"^params\.\w+: ", "", text)
    return re.sub(r"(^|\. )the host", r"\1The host", _IDENTIFIER.sub("…", text))


def by_cause(failures: Iterable[Failure]) -> list[Cause]:
    """Group the failures by cause, with the commonest cause first."""
    causes: dict[tuple[str, str], Cause] = {}
    for failure in failures:
        key = failure.code, _in_general(failure)
        causes.setdefault(key, Cause(*key)).failures.append(failure)
    for cause in causes.values():
        if len({failure.detail for failure in cause.failures}) == 1:
            cause.text = cause.failures[0].detail
    return sorted(causes.values(), key=lambda cause: -len(cause.failures))


def causes_in(batch: Batch) -> list[Cause]:
    items = batch.items.filter(state=OperationState.FAILED).order_by("id")
    rows = items.values_list("subject_name", "error_code", "error_detail", "host_id", "operation_id")
    return by_cause(Failure(*row) for row in rows)
