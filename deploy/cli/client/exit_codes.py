"""The exit code tells a script the outcome. Click itself exits with 2 on a mistake in the command line."""

from enum import IntEnum
from typing import NoReturn

import click

from deploy.cli.api_client import one_line


class Exit(IntEnum):
    FAILED = 1
    NOT_CONFIRMED = 3
    CANCELLED = 4
    UNKNOWN = 5
    HOSTS_LEFT_OUT = 6
    INTERRUPTED = 130


def end(code: Exit, *lines: str) -> NoReturn:
    click.echo("Error: " + "\n  ".join(map(one_line, lines)), err=True)
    raise click.exceptions.Exit(code)
