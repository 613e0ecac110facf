"""Loads YAML and JSON within the limits, with line numbers, and without converting any scalar to a number.

YAML would read the MAC 52:54:00:12:34:56 in base 60, and the password 0123 in base 8. So unquoted scalars stay text, as
`Plain`, until `typed` is asked for their values.
"""

import json
import re
import sys
from dataclasses import dataclass
from typing import Any

import yaml

from inventory.formats import limits
from inventory.formats.records import Unreadable
from inventory.formats.text import with_newlines


class Plain(str):
    """An unquoted scalar, as it was written."""

    __slots__ = ()


class Mapping(dict[str, Any]):
    """A mapping that knows the line on which it starts."""

    __slots__ = ("line",)
    line: int

    @property
    def where(self) -> str:
        return f"line {self.line}"


class Malformed(Unreadable):
    """The text is not YAML or JSON."""


_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULLS = {"", "~", "null", "Null", "NULL"}
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_TO_BRACKET = re.compile(r'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+([{}\[\]])')
_SPACE = re.compile(r"\s*")


def load_documents(text: str) -> list[Any]:
    """Return the text's non-empty documents, made of `Mapping`, list, str, `Plain`, None and JSON's booleans.

    Raises `Unreadable`. Aliases share their value, so treat the result as read-only.
    """
    if len(text) > limits.MAX_BYTES:
        raise limits.too_many(limits.MAX_BYTES, "characters")
    text = with_newlines(text).removeprefix("\ufeff")
    if re.match(r'(?:[\s\[]|//.*+)*+(\{(?:\s|//.*+)*+["}]|\])', text):
        # No JSON string spans lines, so a line that starts with // can only be a comment.
        text = re.sub(r"(?m)^[ \t]*+//.*", "", text)
        try:
            return _load_json(text)
        except json.JSONDecodeError as error:
            refusal = Malformed(f"line {error.lineno}", f"This is not valid JSON: {error.msg}. Correct it there.")
            # YAML reads a last comma, a # comment and --- as they are meant. It would misread other slips.
            if text[error.pos : error.pos + 1] not in ("}", "]", ",", "#", "-"):
                raise refusal from None
        try:
            return _load_yaml(text)
        except Malformed:
            raise refusal from None
    return _load_yaml(text)


def typed(value: Any) -> Any:
    """Return a copy in ordinary types, with booleans and decimal numbers. 0123, 1.10 and 12:34 stay text."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Plain):
        return value
    if value.lower() in _BOOLEANS:
        return _BOOLEANS[value.lower()]
    if re.fullmatch(r"0|-?[1-9][0-9]{0,19}", value):
        return int(value)
    if re.fullmatch(r"-?[0-9]{1,15}\.[0-9]{1,15}", value) and str(float(value)) == value:
        return float(value)
    return str(value)


def find(node: Any, *path: str) -> Any:
    """Return the value at a path of keys in any letter case, or None. Raises ValueError where a step is no mapping."""
    for depth, key in enumerate(path):
        if node is None:
            return None
        if not isinstance(node, dict):
            raise ValueError(f"{'.'.join(path[:depth]) or 'This entry'} must be a mapping. Check its indentation.")
        if key not in node:
            key = next((other for other in node if other.strip().lower() == key.lower()), key)
        node = node.get(key)
    return node


def find_mapping(node: Any, *path: str) -> dict[str, Any]:
    found = find(node, *path)
    if found is not None and not isinstance(found, dict):
        raise ValueError(f"{'.'.join(path)} must be a mapping. Check its indentation.")
    return found or {}


def find_list(node: Any, *path: str) -> list[Any]:
    found = find(node, *path)
    if found is not None and not isinstance(found, list):
        raise ValueError(f"{'.'.join(path)} must be a list. Start each of its entries with a dash.")
    return found or []


def find_text(node: Any, *path: str) -> str:
    found = find(node, *path)
    if found is not None and not isinstance(found, str):
        raise ValueError(f"{'.'.join(path)} must be text. Put it in quotes.")
    return (found or "").strip()


def _too_deep(line: int) -> Unreadable:
    return Unreadable(f"line {line}", f"Values are nested more than {limits.MAX_DEPTH} deep, which is the limit.")


def _repeated_key(key: str, line: int) -> Unreadable:
    shown = f"The key {key}" if re.fullmatch(r"[\w./-]{1,63}", key) else "A key"
    return Unreadable(
        f"line {line}",
        f"{shown} is given twice, with different values. Keep one, or add the missing --- between two documents.",
    )


def _load_json(text: str) -> list[Any]:
    if text.count(",") + text.count('":') > limits.MAX_VALUES:
        raise limits.too_many(limits.MAX_VALUES, "values")
    lines = iter(_object_lines(text))

    def mapping(pairs: list[tuple[str, Any]]) -> Mapping:
        result = Mapping(pairs)
        result.line = next(lines, 1)
        if len(result) < len(pairs):
            for key, value in pairs:
                if result[key] != value:
                    raise _repeated_key(key, result.line)
        return result

    decoder = json.JSONDecoder(object_pairs_hook=mapping, parse_int=Plain, parse_float=Plain, parse_constant=Plain)
    documents, position = [], 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        document, position = decoder.raw_decode(text, space.end())
        documents.append(document)
    return documents


def _object_lines(text: str) -> list[int]:
    """Return the first line of each JSON object, in closing order, and check the nesting before json recurses."""
    opened: list[int] = []
    closed: list[int] = []
    line, position, count = 1, 0, 0
    while found := _TO_BRACKET.match(text, position):
        line += text.count("\n", position, found.end())
        position = found.end()
        if found[1] in "{[":
            opened.append(line)
            count += 1
            if len(opened) > limits.MAX_DEPTH:
                raise _too_deep(line)
            if count > limits.MAX_VALUES:
                raise limits.too_many(limits.MAX_VALUES, "values")
        elif not opened:
            break
        elif found[1] == "}":
            closed.append(opened.pop())
        else:
            opened.pop()
    return closed


def _load_yaml(text: str) -> list[Any]:
    if "\t" in text:
        # A tab on a line with nothing else, or before a comment, is not indentation.
        text = re.sub(r"(?m)^ *+\t[ \t]*+(?=#|$)", "", text)
    try:
        return _Builder(limits.max_alias_characters(len(text))).build(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in str(error.problem):
            # libyaml reads ahead, and so may meet a limit of its own first.
            raise _too_deep(line) from None
        nearby = text.split("\n", line)[max(line - 2, 0) : line]
        if re.match(r"[ -]*\t", nearby[-1] if nearby else ""):
            raise Malformed(f"line {line}", "YAML cannot be indented with tabs. Use spaces.") from None
        if any(re.search(r"^ *\xa0|[:-]\xa0", each) for each in nearby):
            raise Malformed(f"line {line}", "A no-break space is here or just above. Type a plain one.") from None
        start = error.context_mark.line + 1 if error.context_mark else line
        within = f", in what starts on line {start}" if start < line else ""
        raise Malformed(
            f"line {line}", f"This is not valid YAML: {error.problem}{within}. Check the indentation and the quotes."
        ) from None
    except (yaml.YAMLError, UnicodeError):
        control = re.search("[\0-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start() if control else 0) + 1
        raise Malformed(f"line {line}", "YAML cannot hold this control character. Remove it.") from None


@dataclass(slots=True)
class _Open:
    """A list or a mapping whose end has not been read yet."""

    value: Any
    anchor: str | None = None
    flow: bool = False
    size_before: int = 0
    height: int = 0
    key: str | None = None
    merged: tuple[Mapping, ...] = ()


class _Builder:
    """Builds values from libyaml's events. PyYAML's own composer has no limits, and recurses in C."""

    def __init__(self, alias_allowance: int) -> None:
        self.alias_allowance = alias_allowance
        self.stack = [_Open([])]
        # For each anchor: the value, its size in characters with aliases expanded, and how deep it goes.
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.size = 0

    def build(self, text: str) -> list[Any]:
        values = 0
        for event in yaml.parse(text, yaml.CSafeLoader):
            kind = type(event)
            if kind is yaml.ScalarEvent:
                self._scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._open(event)
            elif kind is yaml.AliasEvent:
                self._alias(event)
            else:
                if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                    self._close(event)
                continue
            values += 1
            if values > limits.MAX_VALUES:
                raise limits.too_many(limits.MAX_VALUES, "values")
        return [document for document in self.stack[0].value if document is not None]

    def _scalar(self, event: Any) -> None:
        value, parent = event.value, self.stack[-1]
        size = len(value) + 4
        self.size += size
        if event.tag:
            self._check_tag(event)
        is_key = parent.key is None and type(parent.value) is Mapping
        if not is_key and not event.style and event.tag != "tag:yaml.org,2002:str":
            if parent.flow and not value:
                raise self._malformed(event, "A key in braces has no value. Put a value that has a comma in quotes.")
            value = None if value in _NULLS else Plain(value)
        if event.anchor:
            self.anchors[event.anchor] = (value, size, 0)
        self._place(value, event)

    def _open(self, event: Any) -> None:
        if event.tag:
            self._check_tag(event)
        line = event.start_mark.line + 1
        if len(self.stack) > limits.MAX_DEPTH:
            raise _too_deep(line)
        value: Any = []
        if type(event) is yaml.MappingStartEvent:
            value = Mapping()
            value.line = line
        self.stack.append(_Open(value, event.anchor, bool(event.flow_style), self.size))
        self.size += 4

    def _close(self, event: Any) -> None:
        done = self.stack.pop()
        for source in done.merged:
            for key, value in source.items():
                done.value.setdefault(key, value)
        if done.anchor:
            self.anchors[done.anchor] = (done.value, self.size - done.size_before, done.height + 1)
        self.stack[-1].height = max(self.stack[-1].height, done.height + 1)
        self._place(done.value, event)

    def _alias(self, event: Any) -> None:
        if event.anchor not in self.anchors:
            raise self._malformed(
                event, "This alias has no anchor before it. Put a value that starts with * in quotes."
            )
        value, size, height = self.anchors[event.anchor]
        self.size += size
        self.alias_allowance -= size
        line = event.start_mark.line + 1
        if self.alias_allowance < 0:
            raise Unreadable(f"line {line}", "Aliases expand this file past the limit. Write the values out.")
        if len(self.stack) - 1 + height > limits.MAX_DEPTH:
            raise _too_deep(line)
        self.stack[-1].height = max(self.stack[-1].height, height)
        self._place(value, event)

    def _place(self, value: Any, event: Any) -> None:
        parent = self.stack[-1]
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is None:
            if not isinstance(value, str):
                raise self._malformed(event, "A key must be text. Put a value that starts with { or [ in quotes.")
            parent.key = sys.intern(str(value))
        else:
            key, parent.key = parent.key, None
            if key == "<<":
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(source, Mapping) for source in sources) or len(parent.merged) > 100:
                    raise self._malformed(event, "<< merges up to 100 mappings. Give it an alias, or a list of them.")
                parent.merged += tuple(sources)
            elif (earlier := parent.value.setdefault(key, value)) is not value and earlier != value:
                raise _repeated_key(key, value.line if isinstance(value, Mapping) else event.start_mark.line + 1)

    def _check_tag(self, event: Any) -> None:
        if event.tag not in _TAGS:
            raise self._malformed(
                event, "A YAML tag such as !vault cannot be read. Put a value that starts with ! in quotes."
            )

    @staticmethod
    def _malformed(event: Any, message: str) -> Malformed:
        return Malformed(f"line {event.start_mark.line + 1}", message)
