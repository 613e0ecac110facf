"""This module reads `commands.json`, which `generate` writes from the API's schema and the action table."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

PATH = Path(__file__).with_name("commands.json")


@dataclass(frozen=True)
class Field:
    """This is a field of a body, a param of an operation, or a filter of a list."""

    name: str
    # One of string, integer, number, boolean, map (of text to text), json, document (text or JSON) and upload.
    type: str = "string"
    help: str = ""
    choices: list[str] = field(default_factory=list)
    many: bool = False
    required: bool = False
    nullable: bool = False
    secret: bool = False


@dataclass(frozen=True)
class Route:
    """This is one method of one path of the API."""

    method: str
    path: str
    help: str
    fields: list[Field] = field(default_factory=list)
    filters: list[Field] = field(default_factory=list)
    # One of list, object and file.
    answer: str = "object"
    # The collection of the operation, batch or rollout that it answers with.
    follows: str = ""
    # Its object goes by an id, and not by a name.
    by_id: bool = False
    paged: bool = False
    idempotent: bool = False
    multipart: bool = False

    @property
    def collection(self) -> str:
        return self.path.partition("/")[0]

    @property
    def on_one(self) -> bool:
        return "{}" in self.path


@dataclass(frozen=True)
class Verb:
    """This is a row of the action table, with any params that the verb's own name stands for."""

    kind: str
    subject: str
    help: str
    fields: list[Field] = field(default_factory=list)
    fixed: dict[str, Any] = field(default_factory=dict)
    # It needs consent whatever its plan says.
    asks: bool = False
    erases_by_plan: bool = False
    data_loss: str = ""
    warning: str = ""
    rolls_out: bool = False
    resizes: bool = False


@dataclass(frozen=True)
class Description:
    help: dict[str, str]
    # Both are keyed by a collection, and then by a command's name.
    routes: dict[str, dict[str, Route]]
    verbs: dict[str, dict[str, Verb]]


def _with_fields(row: dict[str, Any]) -> dict[str, Any]:
    return row | {part: [Field(**each) for each in row[part]] for part in ("fields", "filters") if part in row}


@cache
def description() -> Description:
    stored = json.loads(PATH.read_text())

    def rows(part: str, row_class: type) -> dict[str, dict[str, Any]]:
        return {
            collection: {name: row_class(**_with_fields(row)) for name, row in named.items()}
            for collection, named in stored[part].items()
        }

    return Description(stored["help"], rows("routes", Route), rows("verbs", Verb))
