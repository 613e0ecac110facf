"""This module makes an option of each field of a request, and a request's body of those options."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from deploy.cli.client.description import Field

MAX_FILE_BYTES = 10 * 2**20
_TYPES: dict[str, click.ParamType] = {"integer": click.INT, "number": click.FLOAT, "upload": click.File("rb")}
_METAVARS = {"map": "KEY=VALUE", "json": "JSON|@FILE"}


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _from_file(field: Field) -> bool:
    return field.secret or field.type == "document"


def _read(name: str, option: str) -> str:
    """Return the text of a file, or of standard input for `-`."""
    shared = click.get_current_context().meta
    if name == "-" and (first := shared.setdefault("ironyard.stdin", option)) != option:
        raise click.UsageError(f"{first} and {option} both read standard input. Give one of them a file.")
    with click.open_file(name, "rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise click.UsageError(f"The file of {option} is larger than 10 MiB, which is the most that a request holds.")
    try:
        return str(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise click.UsageError(f"The file of {option} is not UTF-8 text. Convert it.") from None


def _parsed(text: str, option: str) -> Any:
    """Parse JSON. An error gives only the line, because the text may hold secrets."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise click.UsageError(f"{option} is not valid JSON{where}.") from None
    return value


class FieldOptions:
    """These are the options for some fields. One whose name is `taken` gets the prefix `--param-`."""

    def __init__(self, fields: Iterable[Field], group: str, taken: Sequence[click.Parameter] = ()) -> None:
        self.fields = {field.name: field for field in fields}
        self._group = group
        self._taken = {flag for each in taken for flag in each.opts} | {"--json", "--data-dir", "--help"}
        self.options = [self._option(field) for field in self.fields.values()]

    def _flag(self, field: Field) -> str:
        name = field.name.replace("_", "-") + ("-file" if _from_file(field) else "")
        return f"--param-{name}" if f"--{name}" in self._taken else f"--{name}"

    def _option(self, field: Field) -> click.Option:
        flag, name = self._flag(field), f"{self._group}_{field.name}"
        many = field.many or (field.type == "map" and not field.secret)
        notes = [field.help, "Repeat it for several." * many, "[required]" * field.required]
        if _from_file(field):
            notes.insert(1, "With -, it is read from standard input or a prompt.")
        help_text = " ".join(filter(None, notes))
        if _from_file(field):
            return click.Option([flag, name], metavar="FILE", type=click.Path(readable=False), help=help_text)
        if field.type == "boolean":
            opposite = "--off" if flag == "--on" else f"--no-{flag[2:]}"
            return click.Option([f"{flag}/{opposite}", name], default=None, help=help_text)
        value_type = click.Choice(field.choices) if field.choices else _TYPES.get(field.type)
        metavar = _METAVARS.get(field.type)
        return click.Option([flag, name], type=value_type, multiple=many, metavar=metavar, help=help_text)

    def values(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the fields that were given as options."""
        chosen = ((field, given[f"{self._group}_{name}"]) for name, field in self.fields.items())
        return {field.name: self._value(field, value) for field, value in chosen if value not in (None, ())}

    def body(self, given: dict[str, Any], known: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return the fields of --file, the options and `known`. Prompt for a secret that is required and missing."""
        body = _parsed(_read(given["body_file"], "--file"), "--file") if given.get("body_file") is not None else {}
        if not isinstance(body, dict):
            raise click.UsageError("--file must hold one JSON object.")
        body |= self.values(given) | (known or {})
        for field in self.fields.values():
            if field.required and field.name not in body:
                if not (field.secret and at_terminal()):
                    raise click.UsageError(f"Missing option {self._flag(field)}.")
                body[field.name] = self._value(field, "-")
        return body

    def _value(self, field: Field, value: Any) -> Any:
        flag = self._flag(field)
        if _from_file(field):
            return self._file_value(field, value)
        if field.type == "json":
            return _parsed(_read(value[1:], flag) if value.startswith("@") else value, flag)
        if field.type == "map":
            if not all("=" in pair for pair in value):
                raise click.UsageError(f"{flag} takes KEY=VALUE.")
            return dict(pair.split("=", 1) for pair in value)
        return list(value) if field.many else value

    def _file_value(self, field: Field, name: str) -> Any:
        flag = self._flag(field)
        if name == "-" and field.type == "string" and at_terminal():
            label = field.name.replace("_", " ").capitalize()
            return click.prompt(label, hide_input=True, confirmation_prompt=True, err=True)
        # An empty secret would clear the stored one, and empty user data would boot a machine with no keys.
        if not (text := _read(name, flag)).strip():
            raise click.UsageError(f"The file of {flag} is empty.")
        if field.type in ("json", "map"):
            return _parsed(text, flag)
        line = text.removesuffix("\n").removesuffix("\r")
        return line if field.type == "string" and "\n" not in line else text

    def edits(self, given: dict[str, Any], current: dict[str, Any]) -> dict[str, Any]:
        """Return the body of a PATCH. The API replaces a map whole, so the keys that are not named are sent too."""
        body = self.body(given)
        for name, field in self.fields.items():
            if field.type == "map" and not field.secret and given[f"{self._group}_{name}"]:
                body[name] = (current.get(name) or {}) | body[name]
        for target in given["unset"]:
            name, _, key = target.partition(".")
            if not (unset := self.fields.get(name.replace("-", "_"))) or (key and unset.type != "map"):
                raise click.UsageError(f"--unset cannot empty {target!r}. Use one of {', '.join(self.fields)}.")
            if key:
                entries = body.get(unset.name, current.get(unset.name)) or {}
                body[unset.name] = {each: value for each, value in entries.items() if each != key}
            else:
                body[unset.name] = _empty(unset, current.get(unset.name))
        if not body:
            raise click.UsageError("Give at least one field to change.")
        return body


def _empty(field: Field, current: Any) -> Any:
    if field.nullable:
        return None
    if field.many or isinstance(current, list):
        return []
    return {} if field.type in ("map", "json") else ""
