"""A concern is one entry in the overview's list of what needs a person."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

MOST_HOSTS = 8


class Link(NamedTuple):
    words: str
    address: str


@dataclass(frozen=True)
class Concern:
    id: str
    tone: str
    icon: str
    title: str
    detail: str
    remedy: Link
    since: datetime | None = None
    since_words: str = ""
    hosts: list[Link] = field(default_factory=list)
    more: int = 0


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
