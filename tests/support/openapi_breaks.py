"""The differences between two OpenAPI 3.0 schemas that would break a client of the older."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def breaks(old: Json, new: Json) -> list[str]:
    return sorted(set(_Comparison(old, new).routes()))


class _Comparison:
    def __init__(self, old: Json, new: Json) -> None:
        self.old, self.new = old, new

    def routes(self) -> Iterator[str]:
        for path, methods in self.old["paths"].items():
            for method, was in methods.items():
                where = f"{method.upper()} {path}"
                if now := self.new["paths"].get(path, {}).get(method):
                    yield from self.parameters(where, was, now)
                    yield from self.bodies(where, was, now)
                else:
                    yield f"{where} is gone"

    def parameters(self, where: str, was: Json, now: Json) -> Iterator[str]:
        # As the fields of an object, they follow the rules of a request's body.
        def as_object(operation: Json) -> Json:
            named = {f"{each['in']}:{each['name']}": each for each in operation.get("parameters", [])}
            required = [name for name, each in named.items() if each.get("required")]
            return {"properties": {name: each["schema"] for name, each in named.items()}, "required": required}

        yield from self.schemas(f"{where} parameters", as_object(was), as_object(now), True)

    def bodies(self, where: str, was: Json, now: Json) -> Iterator[str]:
        sent, taken = was.get("requestBody", {}), now.get("requestBody", {})
        if taken.get("required") and not sent.get("required"):
            yield f"{where} request is newly required"
        yield from self.contents(f"{where} request", sent, taken, True)
        for status, answer in was["responses"].items():
            if status in now["responses"]:
                yield from self.contents(f"{where} {status}", answer, now["responses"][status], False)
            else:
                yield f"{where} {status} is gone"

    def contents(self, where: str, was: Json, now: Json, is_request: bool) -> Iterator[str]:
        for media_type, content in was.get("content", {}).items():
            if counterpart := now.get("content", {}).get(media_type):
                yield from self.schemas(where, content["schema"], counterpart["schema"], is_request)
            else:
                yield f"{where} as {media_type} is gone"

    def schemas(
        self, where: str, was: Json, now: Json, is_request: bool, within: tuple[Json, ...] = ()
    ) -> Iterator[str]:
        if "$ref" in was and was in within:
            return
        within, was, now = (*within, was), _resolved(self.old, was), _resolved(self.new, now)
        if "oneOf" in was or "oneOf" in now:
            # Whatever form the sender may use needs one that the receiver takes.
            olds, news = was.get("oneOf", [was]), now.get("oneOf", [now])
            found = [[list(self.schemas(where, old, new, is_request, within)) for new in news] for old in olds]
            for attempts in found if is_request else zip(*found, strict=True):
                yield from min(attempts, key=len)
            return
        sender, receiver = (was, now) if is_request else (now, was)
        for word in ("type", "format"):
            if word in receiver and was.get(word) != now.get(word):
                yield f"{where} changed its {word} from {was.get(word)} to {now.get(word)}"
        if sender.get("nullable") and "type" in receiver and not receiver.get("nullable"):
            yield f"{where} {'no longer takes' if is_request else 'may now be'} null"
        if is_request and "enum" in now:
            for value in was.get("enum", ["any other value"]):
                if value not in now["enum"]:
                    yield f"{where} no longer takes {value}"
        if is_request:
            yield from (f"{where} has a tighter {word}" for word in _tighter_limits(was, now))
        for name in set(receiver.get("required", [])) - set(sender.get("required", [])):
            if is_request or name in now.get("properties", {}):
                yield f"{where}.{name} {'is newly required' if is_request else 'may now be absent'}"
        for name, field in was.get("properties", {}).items():
            if name in now.get("properties", {}):
                yield from self.schemas(f"{where}.{name}", field, now["properties"][name], is_request, within)
            else:
                yield f"{where}.{name} is gone"
        for part in ("items", "additionalProperties"):
            if isinstance(was.get(part), dict) and isinstance(now.get(part), dict):
                yield from self.schemas(f"{where}[]", was[part], now[part], is_request, within)


def _resolved(document: Json, schema: Json) -> Json:
    """The generator wraps a reference in `allOf` to put words beside it."""
    if "$ref" in schema:
        return _resolved(document, document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    merged = {word: value for part in schema.get("allOf", []) for word, value in _resolved(document, part).items()}
    return merged | {word: value for word, value in schema.items() if word != "allOf"}


def _tighter_limits(was: Json, now: Json) -> Iterator[str]:
    for word in now.keys() & {"maximum", "maxLength", "maxItems", "minimum", "minLength", "minItems"}:
        if word not in was or (now[word] < was[word] if word.startswith("max") else now[word] > was[word]):
            yield word
    if "pattern" in now and now["pattern"] != was.get("pattern"):
        yield "pattern"
