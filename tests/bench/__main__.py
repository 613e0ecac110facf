"""`make bench`: Ironyard against its baselines, in one run. docs/performance.md has the method."""

import json
import os
import platform
import signal
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import click
import psutil

from tests.bench import disk, failovers, histories, imports, large, machines, moves, scale
from tests.bench.display import console, show_table
from tests.bench.driver import in_own_process
from tests.bench.results import Crash
from tests.bench.sizes import FULL, QUICK

ON_MACHINES = {
    "moves": moves.moves,
    "failovers": failovers.failovers,
    "deployments": machines.deployments,
    "histories": histories.histories,
    "disk": disk.disk,
    "scale": scale.scale,
    "imports": imports.imports,
}
PARTS = (*ON_MACHINES, *large.PARTS)


def measure(size, wanted):
    for name, part in ON_MACHINES.items():
        yield from in_own_process(name, part, size) if name in wanted else ()
    if set(wanted) & set(large.PARTS):
        yield from in_own_process("the large fleet", large.measure, size, wanted)


def save(results, path):
    rows = [asdict(each) | ({} if isinstance(each, Crash) else {"misses": each.misses}) for each in results]
    path.write_text(json.dumps(rows, indent=2))


def has_failed(result, quick):
    return isinstance(result, Crash) or (not all(result.conditions.values()) if quick else bool(result.misses))


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--quick", is_flag=True, help="A small size. It shows that all runs; the targets are for the full one.")
@click.option("--rounds", type=click.IntRange(min=1), help="How often Ironyard and each baseline take turns.")
@click.option(
    "--json", "json_file", type=click.Path(dir_okay=False, path_type=Path), help="Write the results here as they come."
)
def bench(parts, quick, rounds, json_file):
    """Measure the named parts, or all. It exits 1 for a crash, a wrong result or, at full size, a missed target."""
    # So that the lab and the installation are stopped, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    size, results = QUICK if quick else FULL, []
    size = replace(size, rounds=rounds or size.rounds)
    if json_file:
        save(results, json_file)
    memory = psutil.virtual_memory().total / 2**30
    console.print(f"{os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}")
    with closing(measure(size, parts or PARTS)) as measured:
        for result in measured:
            results.append(result)
            if json_file:
                save(results, json_file)
    show_table(results)
    if any(has_failed(result, quick) for result in results):
        raise SystemExit(1)


if __name__ == "__main__":
    bench()
