"""These are the options that client commands have apart from the fields of their requests."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from deploy.cli import options

MAX_KEY_LENGTH = 255


def _checked_key(context: click.Context, parameter: click.Parameter, key: str | None) -> str | None:
    if key is None or (0 < len(key) <= MAX_KEY_LENGTH and key.isascii() and key.isprintable() and key == key.strip()):
        return key
    raise click.BadParameter(f"Use 1 to {MAX_KEY_LENGTH} printable ASCII characters, with no space at either end.")


JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print the API's answer as JSON.")
YES = click.Option(["--yes", "-y"], is_flag=True, help="Do not ask. Without a terminal, what would ask needs this.")
DRY_RUN = click.Option(["--dry-run"], is_flag=True, help="Show the plan, and change nothing.")
WAIT = click.Option(["--wait"], is_flag=True, help="Show its progress until it ends. The exit code tells how.")
TIMEOUT = click.Option(
    ["--timeout"], type=click.FloatRange(0), metavar="SECONDS", help="Wait at most this long. The work goes on."
)
REASON = click.Option(["--reason"], help="Why, for the audit log.")
KEY = click.Option(
    ["--idempotency-key"], metavar="KEY", callback=_checked_key, help="A repeat with the same key starts nothing."
)
FILE = click.Option(["--file", "body_file"], metavar="FILE", help="Take fields from a JSON object. Options win.")
SELECTOR = click.Option(["--selector"], metavar="TERMS", help="The hosts that match, as in site=ams,state=available.")
LIMIT = click.Option(["--limit"], type=click.IntRange(1), metavar="N", help="Only the first N. By default, all.")
COLUMNS = click.Option(["--columns"], metavar="FIELDS", help="The table's columns, as in name,hardware.model.")
UNSET = click.Option(["--unset"], multiple=True, metavar="FIELD", help="Empty a field, or one key, as in labels.role.")


def command(name: str, help_text: str, params: Iterable[click.Parameter], run: Callable[[Any], None]) -> click.Command:
    made = click.Command(name, callback=lambda **given: run(given), params=[*params, JSON], help=help_text)
    return options.data_dir(made)
