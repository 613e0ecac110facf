"""Renders users' templates in a sandbox, and holds the example templates that come with Ironyard."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

CPU_SECONDS = 10
EXAMPLES = ("k3s",)
_HERE = Path(__file__).parent


class RenderingFailed(Exception):
    def __init__(self, job: int | None, cause: str, syntax_line: int | None = None) -> None:
        super().__init__(cause)
        self.job = job
        # It is set if the template could not be compiled, and the cause may then quote any part of it.
        self.syntax_line = syntax_line


def render(templates: dict[str, str], common: dict[str, Any], jobs: list[tuple[str, dict[str, Any]]]) -> list[str]:
    """Render one text for each job. A job names a template, and has the variables that it sees besides `common`."""
    return _in_sandbox(templates, common, jobs, go_on=False)["texts"] if jobs else []


def render_each(template: str, contexts: list[dict[str, Any]]) -> list[str | RenderingFailed]:
    """Return the text or the failure for each context. What concerns them all, such as a syntax error, is raised."""
    if not contexts:
        return []
    reply = _in_sandbox({"": template}, {}, [("", context) for context in contexts], go_on=True)
    outcomes = enumerate(zip(reply["texts"], reply["causes"], strict=True))
    return [text if cause is None else RenderingFailed(job, cause) for job, (text, cause) in outcomes]


def _in_sandbox(
    templates: dict[str, str], common: dict[str, Any], jobs: list[tuple[str, dict[str, Any]]], *, go_on: bool
) -> dict[str, Any]:
    request = {"templates": templates, "common": common, "jobs": jobs, "cpu_seconds": CPU_SECONDS, "go_on": go_on}
    try:
        # With no environment, it cannot see the installation's keys either.
        done = subprocess.run(
            [sys.executable, "-I", str(_HERE / "sandbox.py")],
            input=json.dumps(request).encode(),
            capture_output=True,
            env={},
            timeout=6 * CPU_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        raise RenderingFailed(None, f"they need more than {CPU_SECONDS} s of CPU, or too much memory") from None
    reply = json.loads(done.stdout)
    if "error" in reply:
        raise RenderingFailed(reply["job"], reply["error"], reply.get("syntax_line"))
    return reply


def example(name: str) -> dict[str, str]:
    """Return an example's templates, keyed by the names of the cluster's fields."""
    return {path.name.partition(".")[0]: path.read_text() for path in sorted((_HERE / name).glob("*.j2"))}
