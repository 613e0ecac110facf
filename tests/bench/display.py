"""Progress while the benchmark runs, and its table at the end."""

from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from tests.bench.results import Crash

console = Console(highlight=False, markup=False)
if not console.is_terminal:
    console.width = 160
# Drawing costs CPU that the measured processes need.
progress = Progress(
    SpinnerColumn(),
    TextColumn("{task.description}"),
    BarColumn(),
    TimeElapsedColumn(),
    console=console,
    refresh_per_second=1,
    transient=True,
)


@contextmanager
def doing(what, total=None):
    """Yields a function that counts one more done. A log, which has no bars, gets a line."""
    if not console.is_terminal:
        console.print(f"  {what} ...")
    task = progress.add_task(what, total=total)
    try:
        yield lambda: progress.advance(task)
    finally:
        progress.remove_task(task)


def _figure(value, unit):
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _verdict(result):
    return f"MISSED: {'; '.join(result.misses)}" if result.misses else "met"


def show_result(result):
    if isinstance(result, Crash):
        return console.print(f"{result.part} CRASHED:\n{result.error}", style="red")
    figures = f"{_figure(result.ours, result.unit)} against {_figure(result.baseline, result.unit)}"
    line = f"{result.work}: {figures}, {result.ratio:.2f}x, {_verdict(result)}"
    console.print(line, style="red" if result.misses else "green")
    if result.remark:
        console.print(result.remark, style="dim")


def show_table(results):
    table = Table("Work", "Ironyard", "Baseline", "Ratio", "Target", "")
    for result in results:
        if isinstance(result, Crash):
            table.add_row(result.part, "", "", "", "", f"CRASHED: {result.error.splitlines()[-1][:200]}", style="red")
            continue
        figures = (_figure(value, result.unit) for value in (result.ours, result.baseline))
        target = ", ".join([result.target, *result.conditions])
        style = "red" if result.misses else None
        table.add_row(result.work, *figures, f"{result.ratio:.2f}x", target, _verdict(result), style=style)
    console.print(table)
