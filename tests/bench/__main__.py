"""`make bench`: Ironyard against its baselines, in one run. docs/performance.md has the method."""

import json
import os
import platform
import signal
from dataclasses import asdict, replace

import click
import psutil

from tests.bench import histories, large, machines
from tests.bench.display import console, progress, show_result, show_table
from tests.bench.sizes import FULL, QUICK

ON_MACHINES = {"moves": machines.moves, "deployments": machines.deployments, "histories": histories.histories}
PARTS = (*ON_MACHINES, *large.PARTS)


def measure(size, wanted):
    for name, part in ON_MACHINES.items():
        yield from part(size) if name in wanted else ()
    if set(wanted) & set(large.PARTS):
        yield from large.measure(size, wanted)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--quick", is_flag=True, help="A small size. It shows that all runs; the targets are for the full one.")
@click.option("--rounds", type=click.IntRange(min=1), help="How often Ironyard and each baseline take turns.")
@click.option("--json", "json_file", type=click.File("w", lazy=False), help="Also write the results here.")
def bench(parts, quick, rounds, json_file):
    """Measure the named parts, or all. It exits 1 if a target is missed; a quick run, only for a wrong result."""
    # So that the lab and the installation are stopped, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    size, results = QUICK if quick else FULL, []
    size = replace(size, rounds=rounds or size.rounds)
    memory = psutil.virtual_memory().total / 2**30
    console.print(f"{os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}")
    with progress:
        for result in measure(size, parts or PARTS):
            show_result(result)
            results.append(result)
    show_table(results)
    if json_file:
        json.dump([asdict(result) | {"misses": result.misses} for result in results], json_file, indent=2)
    if any(not all(result.conditions.values()) if quick else result.misses for result in results):
        raise SystemExit(1)


if __name__ == "__main__":
    bench()
