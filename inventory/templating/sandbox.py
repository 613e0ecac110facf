"""Renders templates, as a process of its own: Jinja's sandbox keeps a template from Python, but not from using up
time or memory. `inventory.templating` is its only caller."""

import functools
import ipaddress
import json
import re
import resource
import sys
import traceback
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox

MEMORY_BYTES = 512 * 1024**2
_TYPES = ("str", "dict", "list", "int", "NoneType")
MAX_TEXT = 1024**2
MAX_ALL_TEXTS = 64 * 1024**2


class TooMuch(Exception):
    pass


def address(network: str, offset: int) -> str:
    """Return the address at an offset in a network: `"10.0.1.0/24" | address(5)` is 10.0.1.5."""
    addresses = ipaddress.ip_network(network)
    if not 0 < offset < addresses.num_addresses - (addresses.version == 4):
        raise TooMuch("an address lies outside its network")
    return str(addresses[offset])


def is_address(text: str) -> bool:
    try:
        return ipaddress.ip_address(text) is not None
    except ValueError:
        return False


def refuse(cause: str) -> NoReturn:
    raise jinja2.TemplateError(repr(cause))


def _environment() -> jinja2.Environment:
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"address": address, "netmask": lambda network: str(ipaddress.ip_network(network).netmask)}
    environment.tests["address"], environment.globals["refuse"] = is_address, refuse
    return environment


def _rendered(template: jinja2.Template, context: dict[str, Any]) -> str:
    parts, length = [], 0
    for part in template.generate(context):
        parts.append(part)
        if (length := length + len(part)) > MAX_TEXT:
            raise TooMuch("it gives more than 1 MiB")
    return "".join(parts)


def _quotes_only(source: str, message: str) -> bool:
    return all(
        text in source or (text.isidentifier() and text in _TYPES) for _, text in re.findall(r"(['\"])(.*?)\1", message)
    )


def _cause(error: Exception, source: str) -> str:
    """Describe a rendering error. It quotes only what is in the template, since any value may be a secret."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<template>"]
    line = getattr(error, "lineno", None) or (lines[-1] if lines else None)
    if isinstance(error, jinja2.TemplateError | TooMuch):
        words = str(getattr(error, "message", None) or error)
        if not isinstance(error, jinja2.TemplateSyntaxError):
            quoted = words.rpartition("has no attribute ")[2].rpartition("has no element ")[2]
            known = quoted.strip("'\"") in source if quoted != words else _quotes_only(source, words)
            words = words if known else "it names something that is not there"
        words = words[:300]
    else:
        words = "it needs too much memory" if isinstance(error, MemoryError) else type(error).__name__
    return f"{f'line {line}: ' if line else ''}{words.rstrip('.')}"


def _rendered_or_cause(template: jinja2.Template, context: dict[str, Any], source: str) -> tuple[str, str | None]:
    try:
        return _rendered(template, context), None
    except Exception as error:
        return "", _cause(error, source)


def main() -> None:
    request = json.load(sys.stdin)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (request["cpu_seconds"], request["cpu_seconds"]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    environment, length = _environment(), 0
    compiled = functools.cache(lambda name: environment.from_string(request["templates"][name]))
    texts: list[str] = []
    causes: list[str | None] = []
    try:
        for name, context in request["jobs"]:
            text, cause = _rendered_or_cause(compiled(name), request["common"] | context, request["templates"][name])
            if cause is not None and not request["go_on"]:
                json.dump({"error": cause, "job": len(texts)}, sys.stdout)
                return
            texts.append(text)
            causes.append(cause)
            if (length := length + len(texts[-1])) > MAX_ALL_TEXTS:
                raise TooMuch("it gives more than 64 MiB for all machines together")
    except Exception as error:
        job = min(len(texts), len(request["jobs"]) - 1)
        cause = _cause(error, request["templates"][request["jobs"][job][0]])
        line = error.lineno if isinstance(error, jinja2.TemplateSyntaxError) else None
        json.dump({"error": cause, "job": job, "syntax_line": line}, sys.stdout)
    else:
        json.dump({"texts": texts, "causes": causes}, sys.stdout)


if __name__ == "__main__":
    main()
