import json
from collections import Counter
from collections.abc import Callable
from typing import Any, BinaryIO

import click

from deploy.cli import options
from deploy.cli.api_client import Api, Refused, url_option
from deploy.cli.client.output import hosts_text, say
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError

# The most that one batch takes.
_HOSTS_A_BATCH = 10_000
_SAME_WARNINGS = 3
_PLANNED = {"created": "to create", "changed": "to change"}
_OFFERS = {"enroll": "can be enrolled", "adopt": "marked as running can be adopted"}


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--site", metavar="SITE", help="Where the hosts are. Leave it out if each row names its own.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and write nothing.")
@click.option("--skip-errors", is_flag=True, help="Import the good rows even if some are bad.")
@click.option("--enroll", is_flag=True, help="Then enroll the file's new hosts, apart from those marked as running.")
@click.option("--adopt", is_flag=True, help="Then adopt the file's new hosts that are marked as running.")
@click.option("--json", "as_json", is_flag=True, help="Print the API's reply.")
@options.data_dir
@url_option
def import_file(
    file: BinaryIO,
    site: str | None,
    dry_run: bool,
    skip_errors: bool,
    as_json: bool,
    data: DataDir,
    url: str | None,
    **batches: bool,
) -> None:
    """Create and update host records from an inventory FILE (- for standard input). Exits 1 if it is refused."""
    if dry_run and any(batches.values()):
        raise SetupError("A dry run starts no batch. Leave out --dry-run, or --enroll and --adopt.")
    api, form = Api(data, url), {"site": site, "dry_run": dry_run, "skip_errors": skip_errors}
    try:
        report = api.call("POST", "imports/", data=form, files={"file": ("inventory", _content_of(file))}).json()
    except Refused as refused:
        if as_json:
            click.echo(json.dumps(refused.problem))
        elif "problems" in refused.problem:
            _print_problems(refused.problem)
        raise
    if not as_json:
        print_report(report)
    started = [batch for kind in _OFFERS if batches[kind] for batch in _start(api, kind, report["ready"][kind])]
    if as_json:
        click.echo(json.dumps(report | ({"batches": started} if any(batches.values()) else {})))
    else:
        _print_next_steps(api, report, batches, started)
    if dry_run and would_be_refused(report, skip_errors):
        raise SetupError("This import would be refused. Correct the file, or give --skip-errors for its good rows.")


def _content_of(file: BinaryIO) -> bytes:
    from inventory.formats.limits import MAX_BYTES, MIB

    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise SetupError(f"The file is larger than {MAX_BYTES // MIB} MiB. Split it.")
    return content


def would_be_refused(report: dict[str, Any], skip_errors: bool) -> bool:
    has_errors = any(problem["severity"] == "error" for problem in report["problems"])
    return has_errors and (not skip_errors or report["counts"]["refused"] == len(report["rows"]))


def _start(api: Api, kind: str, hosts: list[str]) -> list[dict[str, Any]]:
    parts = (hosts[start : start + _HOSTS_A_BATCH] for start in range(0, len(hosts), _HOSTS_A_BATCH))
    return [api.call("POST", "batches/", json={"kind": kind, "hosts": part}).json() for part in parts]


def print_report(report: dict[str, Any], say: Callable[[str], None] = say) -> None:
    words = {"refused": "skipped"} if report["imported"] else _PLANNED
    for row in report["rows"]:
        if row["outcome"] in _PLANNED:
            say(f"{words.get(row['outcome'], row['outcome'])}: {row['name']} in {row['site']}")
        for field, change in row["changes"].items():
            say(f"  {field}: {json.dumps(change['before'])} -> {json.dumps(change['after'])}")
    _print_problems(report, say)
    counts = ", ".join(f"{count:,} {words.get(outcome, outcome)}" for outcome, count in report["counts"].items())
    say(f"{counts}." if report["imported"] else f"{counts}. Nothing was changed: this is a dry run.")


def _print_problems(report: dict[str, Any], say: Callable[[str], None] = say) -> None:
    """Print every error, but only the first few of each warning, since an export repeats one warning for every host."""
    times: Counter[str] = Counter()
    for problem in report["problems"]:
        cause = problem["message"].split(": ", 1)[-1]
        times[cause] += problem["severity"] == "warning"
        if times[cause] <= _SAME_WARNINGS:
            say(f"{problem['severity']}: {problem['where']}: {problem['message']}")
    for cause, count in times.items():
        if count > _SAME_WARNINGS:
            say(f"warning: and {count - _SAME_WARNINGS:,} more: {cause}")


def _print_next_steps(api: Api, report: dict[str, Any], asked: dict[str, bool], started: list[dict[str, Any]]) -> None:
    for batch in started:
        click.echo(
            f"Started to {batch['kind']} {hosts_text(sum(batch['counts'].values()))}: {api.url}/batches/{batch['id']}/"
        )
    for kind, words in _OFFERS.items():
        if (count := len(report["ready"][kind])) and not asked[kind]:
            click.echo(f"{hosts_text(count)} {words}: run this again with --{kind}.")
        elif asked[kind] and not count:
            click.echo(f"No host of this file is ready to {kind}.")
