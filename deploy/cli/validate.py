import json
from typing import BinaryIO

import click


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--json", "as_json", is_flag=True, help="Print the format, the hosts and the problems as JSON.")
def validate(file: BinaryIO, as_json: bool) -> None:
    """Read an inventory FILE (- for standard input), with no server, database or network. Exits 1 on an error."""
    from inventory.formats import read_file
    from inventory.formats.limits import MAX_BYTES

    # One byte more than the limit is enough to be refused.
    reading = read_file(file.read(MAX_BYTES + 1))
    errors = len(reading.errors)
    if as_json:
        click.echo(json.dumps(reading.as_json()))
    else:
        _print_table(
            [
                (
                    host.name if host.name.isprintable() else repr(host.name),
                    host.boot_mac or "-",
                    host.bmc_address or "-",
                    host.failure_domain or "-",
                    "yes" if host.running else "-",
                )
                for host in reading.hosts
            ]
        )
        for problem in reading.problems:
            click.echo(f"{problem.severity}: {problem.where}: {problem.message}")
        counts = {"host": len(reading.hosts), "error": errors, "warning": len(reading.problems) - errors}
        summary = ", ".join(f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
        click.echo(f"{reading.format or 'unknown format'}: {summary}")
    if errors:
        raise SystemExit(1)


def _print_table(rows: list[tuple[str, ...]]) -> None:
    if not rows:
        return
    rows = [("NAME", "BOOT MAC", "BMC ADDRESS", "FAILURE DOMAIN", "RUNNING"), *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows) + "\n")
