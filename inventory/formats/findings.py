"""Collects the problems found in a document, each with the line of its key. No message repeats a value."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from inventory.formats.documents import Mapping, find
from inventory.formats.records import Problem
from inventory.formats.text import with_newlines

T = TypeVar("T")


class Findings:
    def __init__(self, text: str) -> None:
        self.problems: list[Problem] = []
        self._text = text

    @cached_property
    def _lines(self) -> list[str]:
        return with_newlines(self._text).split("\n")

    def where(self, mapping: Mapping, key: str) -> str:
        """Find the line of a key.

        It is searched for on demand, since storing every key's line would double the memory.
        """
        if any(other.strip().lower() == key.lower() for other in mapping):
            written = re.compile(rf"""[^#]*?(?<![\w-]){re.escape(key)}["']?\s*:""", re.IGNORECASE)
            for index in range(mapping.line - 1, len(self._lines)):
                if written.match(self._lines[index]):
                    return f"line {index + 1}"
        return mapping.where


class Section:
    """A mapping of the document. A value that is out of shape is reported, and reads as None."""

    def __init__(self, mapping: Mapping, findings: Findings) -> None:
        self.mapping, self.findings = mapping, findings

    def has(self, key: str) -> bool:
        return find(self.mapping, key) not in (None, "", [])

    def error(self, key: str, message: str) -> None:
        self.findings.problems.append(Problem("error", self.findings.where(self.mapping, key), f"{key}: {message}"))

    def warn(self, key: str, message: str) -> None:
        self.findings.problems.append(Problem("warning", self.findings.where(self.mapping, key), f"{key}: {message}"))

    def read(self, key: str, parse: Callable[[Any], T]) -> T | None:
        """Return the key's parsed value, or None. `parse` raises ValueError with the cause and the next step."""
        try:
            return parse(find(self.mapping, key)) if self.has(key) else None
        except ValueError as error:
            self.error(key, str(error))
            return None

    def section(self, key: str) -> "Section":
        if (found := self.read(key, _mapping)) is None:
            found = Mapping()
            found.line = self.mapping.line
        return Section(found, self.findings)

    def sections(self, key: str) -> list["Section"]:
        return [Section(each, self.findings) for each in self.read(key, list_of(_mapping)) or []]


def _mapping(value: Any) -> Mapping:
    if not isinstance(value, Mapping):
        raise ValueError("This must hold keys and their values. Check its indentation.")
    return value


def list_of(parse: Callable[[Any], T], most: int = 100) -> Callable[[Any], list[T]]:
    def parse_list(value: Any) -> list[T]:
        if not isinstance(value, list):
            raise ValueError("This must be a list. Start each of its entries with a dash.")
        if len(value) > most:
            raise ValueError(f"This has {len(value):,} entries. Give at most {most}.")
        return [parse(item) for item in value]

    return parse_list
