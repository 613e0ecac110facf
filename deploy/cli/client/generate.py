"""This program writes `commands.json` from the API's schema and the action table. `make openapi` runs it."""

import json
import os
import re
from typing import TYPE_CHECKING, Any

from deploy.cli.client.description import PATH

if TYPE_CHECKING:
    from inventory.policy.kinds import Action

Schema = dict[str, Any]

_PREFIX = "/api/v1/"
# `ironyard import` and `ironyard export` are written by hand, and a verb's --dry-run shows a plan.
_LEFT_OUT = ("imports/", "exports/", "operations/plan/", "batches/plan/")
_NAMES = {"get": "show", "patch": "edit", "delete": "delete", "post": "create"}
_FOLLOWED = {"Operation": "operations", "Batch": "batches", "Rollout": "rollouts"}
# Any other text that the API never shows again is taken for a secret.
_NOT_SECRET = ("selector", "cloud", "hosts")


def generate() -> dict[str, Any]:
    from drf_spectacular.generators import SchemaGenerator

    from inventory.policy.actions import CLUSTER_VERBS, PUBLIC_ACTIONS

    api = _Schemas(SchemaGenerator().get_schema(request=None, public=True))
    described: dict[str, Any] = {"help": {}, "routes": {}, "verbs": {}}
    for address, methods in sorted(api.paths.items()):
        path = re.sub(r"\{\w+\}", "{}", address.removeprefix(_PREFIX))
        for method, operation in methods.items() if path not in _LEFT_OUT else ():
            route, collection = api.route(method, path, operation), path.partition("/")[0]
            described["help"].setdefault(collection, route["help"])
            described["routes"].setdefault(collection, {})[_command_name(route, len(methods))] = route
    for kind, action in PUBLIC_ACTIONS.items():
        verbs = _verbs(CLUSTER_VERBS.get(kind, kind), action, api.params(action))
        described["verbs"].setdefault(f"{action.subject}s", {}).update(verbs)
    return described


def _command_name(route: dict[str, Any], methods: int) -> str:
    plain = "list" if route["answer"] == "list" and route["method"] == "GET" else _NAMES[route["method"].lower()]
    if not (parts := [part for part in route["path"].split("/")[1:] if part not in ("", "{}")]):
        return plain
    return "-".join(parts if methods == 1 or route["method"] == "GET" else [plain, *parts])


def _verbs(name: str, action: "Action", fields: list[Schema]) -> dict[str, Schema]:
    erases_always = action.always_erases or action.removes_subject
    verb = {
        "kind": action.kind,
        "subject": action.subject,
        "help": action.summary,
        "fields": fields,
        "asks": erases_always if action.subject == "host" else not action.rehearses,
        "erases_by_plan": action.erases_by_plan,
        "data_loss": action.data_loss if action.erases_disks else "",
        "warning": action.warning,
        "rolls_out": action.rolls_out and action.subject == "host",
        "resizes": action.resizes,
    }
    verbs = {name: verb}
    # Each way to switch power is also a verb of its own, as in `host reboot`.
    for field in fields if action.power_only else ():
        for choice in field.get("choices", ()) if field.get("required") else ():
            verbs[choice] = verb | {
                "help": f"The same as {name} --{field['name']} {choice}.",
                "fields": [other for other in fields if other is not field],
                "fixed": {field["name"]: choice},
            }
    return {name.replace("_", "-"): _without_defaults(verb) for name, verb in verbs.items()}


def _without_defaults(row: Schema) -> Schema:
    return {name: value for name, value in row.items() if value or name == "help"}


class _Schemas:
    def __init__(self, document: Schema) -> None:
        self.paths, self.components = document["paths"], document["components"]["schemas"]

    def resolved(self, schema: Schema) -> Schema:
        """Follow a reference. Of several forms, the first is the usual one."""
        if "$ref" in schema:
            return self.resolved(self.components[schema["$ref"].rpartition("/")[2]])
        for key in ("allOf", "oneOf"):
            if key in schema:
                return self.resolved(schema[key][0]) | {name: value for name, value in schema.items() if name != key}
        return schema

    def route(self, method: str, path: str, operation: Schema) -> Schema:
        bodies = operation.get("requestBody", {}).get("content", {})
        body: Schema = bodies.get("application/json") or next(iter(bodies.values()), {})
        parameters = {each["name"]: each for each in operation.get("parameters", [])}
        answers = [
            answer.get("content", {}).get("application/json", {}).get("schema", {}) if "content" in answer else None
            for status, answer in operation["responses"].items()
            if status.startswith("2")
        ]
        names = [answer.get("$ref", "").rpartition("/")[2] for answer in answers if answer]
        is_list = {"next", "results"} <= self.resolved(answers[0] or {}).get("properties", {}).keys()
        is_file = bool(operation["responses"].get("200", {}).get("content", {}).keys() - {"application/json"})
        filters = [
            self.field(name, each["schema"] | {"description": each.get("description", "")}, each.get("required", False))
            for name, each in parameters.items()
            if each["in"] == "query" and name not in ("cursor", "limit")
        ]
        route = {
            "method": method.upper(),
            "path": path,
            "help": operation.get("description", ""),
            "fields": self.fields(body.get("schema", {})),
            "filters": filters,
            "answer": "list" if is_list else "file" if is_file else "object",
            "follows": next((_FOLLOWED[name] for name in names if name in _FOLLOWED), ""),
            "by_id": "{}" in path and "id" in parameters and not path.startswith("hosts/"),
            "paged": "limit" in parameters,
            "idempotent": "Idempotency-Key" in parameters,
            "multipart": bool(bodies) and "application/json" not in bodies,
        }
        return _without_defaults(route)

    def params(self, action: "Action") -> list[Schema]:
        request = self.components[f"{action.kind.title().replace('_', '')}OperationRequest"]
        fields = self.fields(request["properties"]["params"])
        return [field | ({"secret": True} if field["name"] in action.secret_params else {}) for field in fields]

    def fields(self, schema: Schema) -> list[Schema]:
        schema = self.resolved(schema)
        required = schema.get("required", [])
        return [self.field(name, part, name in required) for name, part in schema.get("properties", {}).items()]

    def field(self, name: str, schema: Schema, required: bool) -> Schema:
        schema = self.resolved(schema)
        item = self.resolved(schema["items"]) if schema.get("type") == "array" else schema
        kind = item.get("type", "document")
        if item.get("format") == "binary":
            kind = "upload"
        elif kind in ("object", "array") or (kind == "document" and item is not schema):
            values = item.get("additionalProperties")
            kind = "map" if item is schema and isinstance(values, dict) and values.get("type") == "string" else "json"
        choices = [choice for choice in item.get("enum", []) if choice] if kind == "string" else []
        could_be_secret = kind in ("string", "map", "json", "document") and not choices and name not in _NOT_SECRET
        field = {
            "name": name,
            "type": kind,
            "help": schema.get("description", ""),
            "choices": choices,
            "many": item is not schema and kind != "json",
            "required": required,
            "nullable": schema.get("nullable"),
            "secret": schema.get("writeOnly") and could_be_secret,
        }
        return {key: value for key, value in field.items() if value}


def as_text(described: dict[str, Any]) -> str:
    """Return JSON with each field on a line of its own, so that a change to the API makes a short diff."""
    text = json.dumps(described, indent=1)
    return re.sub(r'\{\n +"name": .*?\n +\}', lambda found: re.sub(r"\n +", " ", found[0]), text, flags=re.S) + "\n"


if __name__ == "__main__":
    import django

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "deploy.settings")
    django.setup()
    PATH.write_text(as_text(generate()))
