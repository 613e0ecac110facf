"""Version 1 of the API only grows."""

import json
from pathlib import Path

import pytest

from tests.support.openapi_breaks import breaks

COMMITTED = Path(__file__).parents[2] / "docs" / "openapi.json"
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
GONE = object()


def test_the_api_keeps_all_that_the_committed_schema_promises(api):
    committed, served = json.loads(COMMITTED.read_text()), api.get("/api/v1/schema/").json()
    found = breaks(committed, served)

    assert not found, "This breaks clients. Undo it or, if it is meant, run `make openapi`:\n" + "\n".join(found)
    is_current = committed == served
    assert is_current, "The API has grown. Run `make openapi`, so that the new part is kept too."


def example():
    def body(name):
        return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}}

    def fields(**properties):
        return {"type": "object", "properties": properties, "required": [next(iter(properties))]}

    limit = {"in": "query", "name": "limit", "schema": NUMBER}
    post = {"parameters": [limit], "requestBody": body("Any"), "responses": {"201": body("Host")}}
    forms = {
        "Any": {"oneOf": [{"$ref": "#/components/schemas/Power"}, fields(kind={"enum": ["clean"]})]},
        "Power": fields(kind={"enum": ["power"]}, action=TEXT | {"enum": ["on", "off"], "nullable": True}),
        "Host": fields(name=TEXT, disks={"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/Disk"}]}}),
        "Disk": fields(size=NUMBER, state=TEXT | {"enum": ["ok"]}, parent={"$ref": "#/components/schemas/Disk"}),
    }
    paths = {"hosts": {"post": post, "get": {"responses": {}}}}
    return json.loads(json.dumps({"paths": paths, "components": {"schemas": forms}}))


def changed(place, value):
    schema = example()
    *steps, last = (int(step) if step.isdigit() and len(step) == 1 else step for step in place.split("."))
    part = schema if steps[0] == "paths" else schema["components"]["schemas"]
    for step in steps:
        part = part[step]
    if value is GONE:
        del part[last]
    else:
        part[last] = value
    return schema


@pytest.mark.parametrize(
    ("place", "value", "said"),
    [
        ("paths.hosts", GONE, "POST hosts is gone"),
        ("paths.hosts.post.parameters.0.schema", NUMBER | {"maximum": 10}, "limit has a tighter maximum"),
        ("paths.hosts.post.parameters.0.schema", NUMBER | {"minimum": 1}, "limit has a tighter minimum"),
        ("paths.hosts.get", GONE, "GET hosts is gone"),
        ("paths.hosts.post.parameters", [], "limit is gone"),
        ("paths.hosts.post.parameters.0.required", True, "limit is newly required"),
        ("paths.hosts.post.parameters.0.schema", TEXT, "limit changed its type"),
        ("paths.hosts.post.requestBody.required", True, "request is newly required"),
        ("paths.hosts.post.responses.201", GONE, "201 is gone"),
        ("paths.hosts.post.responses.201.content", {}, "as application/json is gone"),
        ("Any.oneOf.1", GONE, "no longer takes clean"),
        ("Power.properties.action", GONE, "request.action is gone"),
        ("Power.properties.action.enum", ["on"], "no longer takes off"),
        ("Power.properties.action.nullable", GONE, "no longer takes null"),
        ("Power.required", ["kind", "action"], "action is newly required"),
        ("Host.properties.name", GONE, "201.name is gone"),
        ("Host.properties.name.nullable", True, "may now be null"),
        ("Host.required", [], "name may now be absent"),
        ("Disk.properties.size", TEXT, "disks[].size changed its type from integer to string"),
    ],
)
def test_a_breaking_change_is_named(place, value, said):
    assert said in "\n".join(breaks(example(), changed(place, value)))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("paths.sites", {"get": {"responses": {}}}),
        ("paths.hosts.delete", {"responses": {}}),
        ("paths.hosts.get.parameters", [{"in": "query", "name": "q", "schema": TEXT}]),
        ("paths.hosts.post.responses.409", {}),
        ("Power.properties.force", {"type": "boolean"}),
        ("Power.properties.action.enum", ["on", "off", "reboot"]),
        ("Power.required", []),
        ("Host.properties.serial", TEXT),
        ("Host.required", ["name", "disks"]),
        ("Disk.properties.state.enum", ["ok", "worn"]),
    ],
)
def test_an_addition_passes(place, value):
    assert breaks(example(), changed(place, value)) == []
