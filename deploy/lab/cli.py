"""These are the commands of `ironyard lab`. This module loads without the `lab` extra."""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from deploy.cli import options
from deploy.lab import cli_hardware
from deploy.lab.cli_shared import find_machine, lab_directory
from deploy.lab.client import Lab
from deploy.lab.errors import LabError
from deploy.lab.handles import LabIronic, LabMachine
from deploy.lab.journal import KINDS, LogEntry
from deploy.lab.plan import LabPlan, demo_plan
from deploy.lab.vm import cache
from deploy.lab.vm.console import read_console

IRONIC_ACTIONS = {"hang": "freeze", "resume": "thaw"} | {
    action: action for action in ("stop", "kill", "start", "restart", "wipe", "isolate", "reconnect")
}


class LabCommands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LabError as error:
            raise click.ClickException(str(error)) from error


plan_path = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group(cls=LabCommands, commands=dict(cli_hardware.commands.commands))
def lab() -> None:
    """Run real Ironics with simulated or virtual machines, on loopback."""


@lab.command()
@lab_directory
@click.option("--plan", "plan_file", type=plan_path, help="A JSON plan, in place of the demo's.")
@click.option("--kubernetes-machines", is_flag=True, hidden=True)
@options.vms
@options.kvm
@options.link_delay
@options.bmc_delay
def start(
    directory: Path,
    plan_file: Path | None,
    kubernetes_machines: bool,
    vms: int,
    kvm: bool,
    link_delay: int | None,
    bmc_delay: int | None,
) -> None:
    """Run the lab in the foreground, resuming whatever the directory holds."""

    def announce() -> None:
        _print_ironics(Lab.attach(directory))
        click.echo("The lab is ready. Ctrl-C stops it.")

    if plan_file and vms:
        raise click.UsageError('--vms adds to the demo\'s plan. In your own, give a machine "virtual": true.')
    plan = _read_plan(plan_file) if plan_file else demo_plan(kubernetes_machines, vms)
    plan.delays.change(link_delay, bmc_delay)
    _run(directory, replace(plan, kvm=plan.kvm or kvm), until_stdin_closes=False, on_ready=announce)


@lab.command()
def build() -> None:
    """Build the agent's ramdisk and the disk image for virtual machines, unless they are cached."""
    cache.prepare()
    for each in (cache.AGENT, cache.SYSTEM):
        click.echo(f"{each.name}: {each.directory}")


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
    """Show the Ironics, the sites' links and the machines."""
    running = Lab.attach(directory)
    _print_ironics(running)
    click.echo()
    _print_table(
        [["SITE", "LINK", "PROXY"], *([each.site, each.status(), each.url] for each in running.links.values())]
    )
    click.echo(f"{running.delays()}\n")
    if conductors := [(name, each) for name, ironic in running.ironics.items() for each in ironic.conductors]:
        rows = [[name, str(each.number), each.status(), each.hostname] for name, each in conductors]
        _print_table([["IRONIC", "CONDUCTOR", "STATUS", "HOST NAME"], *rows])
        click.echo()
    rows = [["MACHINE", "POWER", "RUNNING", "BOOT MAC", "BMC"]]
    for name, state in running.status()["machines"].items():
        machine = running.machines[name]
        rows.append([name, state["power"], state["running"] or "-", state["boot_mac"], machine.bmc_address])
    _print_table(rows)


def _print_ironics(running: Lab) -> None:
    rows = [
        [each.name, each.site, _ironic_status(running, each), each.auth, each.url] for each in running.ironics.values()
    ]
    _print_table([["IRONIC", "SITE", "STATUS", "AUTH", "URL"], *rows])


def _ironic_status(running: Lab, ironic: LabIronic) -> str:
    return ironic.status() + (", isolated" if ironic.name in running.status()["isolated"] else "")


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@lab.command()
@click.argument("action", type=click.Choice(sorted(IRONIC_ACTIONS)))
@click.argument("name")
@lab_directory
def ironic(action: str, name: str, directory: Path) -> None:
    """Act on one Ironic.

    A hung one accepts connections and never answers. A wiped one loses its database. An isolated one runs and reaches
    the BMCs, but cannot be reached through its site's link.
    """
    running = Lab.attach(directory)
    found = _ironic(running, name)
    getattr(found, IRONIC_ACTIONS[action])()
    click.echo(f"{name} is {_ironic_status(running, found)}.")
    if action == "isolate" and found.site in running.links:
        click.echo(f"Ironyard notices only if the site's proxy is {running.links[found.site].url}.")


@lab.command()
@click.argument("action", type=click.Choice(["cut", "restore"]))
@click.argument("site")
@lab_directory
def link(action: str, site: str, directory: Path) -> None:
    """Cut or restore a site's link, which is a proxy that the site can name in Ironyard."""
    links = Lab.attach(directory).links
    if site not in links:
        raise LabError(f"The lab has no link to a site named {site}. It has: {', '.join(links)}.")
    getattr(links[site], action)()
    click.echo(f"The link to {site}, the proxy {links[site].url}, is {links[site].status()}.")


@lab.command()
@options.link_delay
@options.bmc_delay
@lab_directory
def delay(link_delay: int | None, bmc_delay: int | None, directory: Path) -> None:
    """Show or change the delays of the links and the BMCs, until the lab stops."""
    running = Lab.attach(directory)
    running.set_delays(link_delay, bmc_delay)
    click.echo(str(running.delays()))


def _ironic(running: Lab, name: str) -> LabIronic:
    if name not in running.ironics:
        raise LabError(f"The lab has no Ironic named {name}. It has: {', '.join(running.ironics)}.")
    return running.ironics[name]


@lab.command()
@click.argument("action", type=click.Choice(["kill", "start", "stop"]))
@click.argument("name", metavar="IRONIC")
@click.argument("which", metavar="CONDUCTOR")
@lab_directory
def conductor(action: str, name: str, which: str, directory: Path) -> None:
    """Act on one conductor of an Ironic, given by its number or its host name."""
    if not (conductors := _ironic(Lab.attach(directory), name).conductors):
        raise LabError(f'{name} is one process. For separate conductors, give an Ironic "conductors": 2 in the plan.')
    if not (found := next((each for each in conductors if which in (str(each.number), each.hostname)), None)):
        raise LabError(f"{name} has no conductor {which}. `ironyard lab status` lists them.")
    getattr(found, action)()
    click.echo(f"Conductor {found.number} of {name}, {found.hostname}, is {found.status()}.")


@lab.command()
@click.argument("state", type=click.Choice(["on", "off"]))
@click.argument("name")
@lab_directory
def power(state: str, name: str, directory: Path) -> None:
    """Press a machine's power button, behind Ironic's back."""
    find_machine(Lab.attach(directory), name).set_power(state)
    click.echo(f"{name} is {state}.")


def _virtual_machine(running: Lab, name: str) -> LabMachine:
    if not (machine := find_machine(running, name)).virtual:
        raise LabError(f"{name} is simulated, and runs no real system. `ironyard demo --vms 1` adds a virtual machine.")
    return machine


@lab.command()
@click.argument("name", metavar="MACHINE")
@click.option("--follow/--no-follow", default=None, help="Wait for more output. On a terminal, that is the default.")
@lab_directory
def console(name: str, follow: bool | None, directory: Path) -> None:
    """Show a virtual machine's serial console, over all its boots."""
    log = _virtual_machine(Lab(directory), name).console_log
    if not log.exists():
        raise LabError(f"{name} has no console yet. Start the lab first.")
    for text in read_console(log, sys.stdout.isatty() if follow is None else follow):
        click.echo(text, nl=False)


@lab.command("exec")
@click.argument("name", metavar="MACHINE")
@click.argument("command", nargs=-1, required=True)
@lab_directory
def execute(name: str, command: tuple[str, ...], directory: Path) -> None:
    """Run a command as root inside a virtual machine, and exit with its status. Put -- before the command."""
    result = _virtual_machine(Lab.attach(directory), name).run(shlex.join(command))
    click.echo(result.stdout, nl=False)
    click.echo(result.stderr, nl=False, err=True)
    sys.exit(result.status)


@lab.command()
@click.argument("name", required=False)
@click.option("--iso", is_flag=True, help="Boot from a disc, which leaves the boot NIC unknown.")
@lab_directory
def discover(name: str | None, iso: bool, directory: Path) -> None:
    """Power on an unknown machine, or the one named, so that it boots the agent and an Ironic discovers it."""
    running = Lab.attach(directory)
    spare = (each for each in running.machines.values() if each.unknown and each.power() == "off")
    if not (machine := find_machine(running, name) if name else next(spare, None)):
        raise LabError("Every unknown machine is on already. Name a machine.")
    if machine.hardware.plan.for_kubernetes:
        raise LabError(f"{machine.name} is kept for its BareMetalHost. Name another machine, or none.")
    suited = [each for each in running.ironics.values() if each.discovery and each.real_agent == machine.virtual]
    able = sorted(suited, key=lambda each: each.site != machine.site)
    if not able:
        raise LabError('No Ironic of this lab discovers machines. Give one "discovery": true in the plan.')
    machine.boot_agent(able[0].name, iso)
    click.echo(f"{machine.name} (serial {machine.with_present_board().serial}) boots the agent of {able[0].name}.")


@lab.command()
@click.argument("name")
@click.argument("condition", type=click.Choice(["ok", "warning", "critical", "unreachable", "lost-disk", "lost-dimm"]))
@lab_directory
def health(name: str, condition: str, directory: Path) -> None:
    """Make a machine unhealthy in one way, or `ok` again. A lost part shows at its next inspection."""
    machine = find_machine(Lab.attach(directory), name)
    machine.set_health(condition.capitalize() if condition in ("warning", "critical") else "OK")
    machine.bmc.configure(refuses_everyone=condition == "unreachable")
    # An earlier release made a BMC unreachable by giving it this password.
    if any(account.password == "known to nobody" for account in machine.bmc.accounts().values()):
        machine.set_bmc_password(machine.bmc_password)
    machine.lose(*{"lost-disk": [machine.hardware.disks[-1]["name"]], "lost-dimm": ["dimm"]}.get(condition, []))
    click.echo(f"{name}: {condition}.")


@lab.command()
@lab_directory
@click.option("--machine", help="Only this machine.")
@click.option(
    "--kind", type=click.Choice(KINDS), help="Only this kind. Logins, refusals and account changes show only then."
)
@click.option("--since", default=0, help="Only entries after this number.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def calls(directory: Path, machine: str | None, kind: str | None, since: int, as_json: bool) -> None:
    """Show every BMC write and boot, and every change to the machines' disks, BIOS settings and firmware."""
    for entry in Lab(directory).log(machine, kind, since):
        click.echo(json.dumps(asdict(entry)) if as_json else _one_line(entry))


def _one_line(entry: LogEntry) -> str:
    at = datetime.fromtimestamp(entry.time).strftime("%Y-%m-%d %H:%M:%S")
    detail = " ".join(value if isinstance(value, str) else json.dumps(value) for value in entry.detail.values())
    return f"{entry.seq:>5}  {at}  {entry.machine}  {entry.kind:<13}  {detail}"
