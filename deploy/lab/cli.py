"""`ironyard lab`. This module loads without the `lab` extra."""

import json
from collections.abc import Callable
from dataclasses import asdict
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from deploy.embedded.paths import default_data_dir
from deploy.lab.client import Lab
from deploy.lab.errors import LabError
from deploy.lab.handles import LabMachine
from deploy.lab.journal import KINDS, LogEntry
from deploy.lab.plan import LabPlan, demo_plan

IRONIC_ACTIONS = {"hang": "freeze", "resume": "thaw"} | {
    action: action for action in ("stop", "kill", "start", "restart", "wipe")
}


class LabCommands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LabError as error:
            raise click.ClickException(str(error)) from error


lab_directory = click.option(
    "--data-dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=default_data_dir,
    callback=lambda context, option, data_dir: Path(data_dir).resolve() / "lab",
    help="Ironyard's data directory. The lab lives in its lab/ folder.",
)
plan_path = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group(cls=LabCommands)
def lab() -> None:
    """Real Ironics with simulated machines, on loopback."""


@lab.command()
@lab_directory
@click.option("--plan", "plan_file", type=plan_path, help="A JSON plan, in place of the demo's.")
@click.option("--kubernetes-machines", is_flag=True, hidden=True)
def start(directory: Path, plan_file: Path | None, kubernetes_machines: bool) -> None:
    """Run the lab in the foreground, resuming whatever the directory holds."""

    def announce() -> None:
        _print_ironics(Lab.attach(directory))
        click.echo("The lab is ready. Ctrl-C stops it.")

    plan = _read_plan(plan_file) if plan_file else demo_plan(kubernetes_machines)
    _run(directory, plan, until_stdin_closes=False, on_ready=announce)


@lab.command()
@lab_directory
@click.option("--quiet", is_flag=True, hidden=True)
def kubernetes(directory: Path, quiet: bool) -> None:
    """Run only etcd and kube-apiserver, in the foreground, resuming whatever the data directory holds."""
    from deploy.lab.kubernetes_service import KubernetesService, fetch_programs

    def announce() -> None:
        if not quiet:
            click.echo(f"Kubernetes is ready. Ctrl-C stops it.\n  {service.kubectl_line()}")

    service = KubernetesService(directory.parent)
    fetch_programs()
    service.run(announce)


@lab.command(hidden=True)
@click.argument("directory", type=click.Path(path_type=Path))
@click.argument("plan_file", type=plan_path)
def serve(directory: Path, plan_file: Path) -> None:
    """Run the lab for `Lab.start`, until the parent process closes our input or dies."""
    _run(directory, _read_plan(plan_file), until_stdin_closes=True, on_ready=lambda: None)


def _read_plan(path: Path) -> LabPlan:
    try:
        return LabPlan.from_json(json.loads(path.read_text()))
    except (ValueError, TypeError, KeyError) as error:
        raise LabError(f"{path} is not a lab plan: {error!r}") from error


def _run(directory: Path, plan: LabPlan, until_stdin_closes: bool, on_ready: Callable[[], None]) -> None:
    if not (find_spec("ironic") and find_spec("sushy_tools")):
        raise LabError("The lab needs Ironic and sushy-tools. Install Ironyard with its `lab` extra.")
    from deploy.lab.server import run_lab

    run_lab(directory, plan, until_stdin_closes, on_ready)


@lab.command()
@lab_directory
def status(directory: Path) -> None:
    """Show the Ironics and the machines."""
    running = Lab.attach(directory)
    _print_ironics(running)
    click.echo()
    rows = [["MACHINE", "POWER", "RUNNING", "BOOT MAC", "BMC"]]
    for name, state in running.status()["machines"].items():
        machine = running.machines[name]
        rows.append([name, state["power"], state["running"] or "-", machine.boot_mac, machine.bmc_address])
    _print_table(rows)


def _print_ironics(running: Lab) -> None:
    rows = [[each.name, each.site, each.status(), each.auth, each.url] for each in running.ironics.values()]
    _print_table([["IRONIC", "SITE", "STATUS", "AUTH", "URL"], *rows])


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@lab.command()
@click.argument("action", type=click.Choice(sorted(IRONIC_ACTIONS)))
@click.argument("name")
@lab_directory
def ironic(action: str, name: str, directory: Path) -> None:
    """Act on one Ironic. A hung one accepts connections and never answers; a wiped one loses its database."""
    ironics = Lab.attach(directory).ironics
    if name not in ironics:
        raise LabError(f"The lab has no Ironic named {name}. It has: {', '.join(ironics)}.")
    getattr(ironics[name], IRONIC_ACTIONS[action])()
    click.echo(f"{name} is {ironics[name].status()}.")


@lab.command()
@click.argument("state", type=click.Choice(["on", "off"]))
@click.argument("name")
@lab_directory
def power(state: str, name: str, directory: Path) -> None:
    """Press a machine's power button, behind Ironic's back."""
    _machine(Lab.attach(directory), name).set_power(state)
    click.echo(f"{name} is {state}.")


def _machine(running: Lab, name: str) -> LabMachine:
    if name not in running.machines:
        raise LabError(f"The lab has no machine named {name}. `ironyard lab status` lists them.")
    return running.machines[name]


@lab.command()
@click.argument("name", required=False)
@click.option("--iso", is_flag=True, help="Boot from a disc, which leaves the boot NIC unknown.")
@lab_directory
def discover(name: str | None, iso: bool, directory: Path) -> None:
    """Power on an unknown machine, or the one named, so that it boots the agent and an Ironic discovers it."""
    running = Lab.attach(directory)
    spare = (each for each in running.machines.values() if each.unknown and each.power() == "off")
    if not (machine := _machine(running, name) if name else next(spare, None)):
        raise LabError("Every unknown machine is on already. Name a machine.")
    if machine.hardware.plan.for_kubernetes:
        raise LabError(f"{machine.name} is kept for its BareMetalHost. Name another machine, or none.")
    able = sorted((each for each in running.ironics.values() if each.discovery), key=lambda e: e.site != machine.site)
    if not able:
        raise LabError('No Ironic of this lab discovers machines. Give one "discovery": true in the plan.')
    machine.boot_agent(able[0].name, iso)
    click.echo(f"{machine.name} (serial {machine.serial}) boots the agent of {able[0].name}.")


@lab.command()
@click.argument("name")
@click.argument("condition", type=click.Choice(["ok", "warning", "critical", "unreachable", "lost-disk", "lost-dimm"]))
@lab_directory
def health(name: str, condition: str, directory: Path) -> None:
    """Make a machine unhealthy in one way, or `ok` again. A lost part shows at its next inspection."""
    machine = _machine(Lab.attach(directory), name)
    machine.set_health(condition.capitalize() if condition in ("warning", "critical") else "OK")
    machine.set_bmc_password("known to nobody" if condition == "unreachable" else machine.bmc_password)
    machine.lose(*{"lost-disk": [machine.hardware.disks[-1]["name"]], "lost-dimm": ["dimm"]}.get(condition, []))
    click.echo(f"{name}: {condition}.")


@lab.command()
@lab_directory
@click.option("--machine", help="Only this machine.")
@click.option("--kind", type=click.Choice(KINDS), help="Only this kind of entry.")
@click.option("--since", default=0, help="Only entries after this number.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def calls(directory: Path, machine: str | None, kind: str | None, since: int, as_json: bool) -> None:
    """Show every BMC write, boot, disk erasure and image write."""
    for entry in Lab(directory).log(machine, kind, since):
        click.echo(json.dumps(asdict(entry)) if as_json else _one_line(entry))


def _one_line(entry: LogEntry) -> str:
    at = datetime.fromtimestamp(entry.time).strftime("%Y-%m-%d %H:%M:%S")
    detail = " ".join(value if isinstance(value, str) else json.dumps(value) for value in entry.detail.values())
    return f"{entry.seq:>5}  {at}  {entry.machine}  {entry.kind:<11}  {detail}"
