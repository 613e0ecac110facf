"""These commands of `ironyard lab` show a machine's hardware, change it behind Ironic's back, and make it fail."""

import json
from pathlib import Path

import click

from deploy.lab.bios import FACTORY_SETTINGS
from deploy.lab.cli_shared import find_machine, lab_directory
from deploy.lab.client import Lab
from deploy.lab.errors import LabError
from deploy.lab.firmware import FACTORY_VERSIONS
from deploy.lab.handles import LabMachine
from deploy.lab.machine import FAILURES, STEPS

commands = click.Group()
machine_name = click.argument("name", metavar="MACHINE")
component_name = click.argument("component", type=click.Choice(list(FACTORY_VERSIONS)))


def _machine(directory: Path, name: str) -> LabMachine:
    return find_machine(Lab.attach(directory), name)


@commands.command()
@machine_name
@lab_directory
def hardware(name: str, directory: Path) -> None:
    """Show a machine's BIOS settings, firmware, volumes and disks, as JSON."""
    machine = _machine(directory, name)
    facts = ("bios", "pending_bios", "firmware", "volumes", "disks")
    click.echo(json.dumps({fact: getattr(machine, fact)() for fact in facts}, indent=2))


@commands.command()
@machine_name
@click.argument("step", type=click.Choice(FAILURES))
@lab_directory
def fail(name: str, step: str, directory: Path) -> None:
    """Make a step fail once, the next time that the machine comes to it."""
    _machine(directory, name).fail_next(step)
    click.echo(f"The next {step} on {name} will fail.")


@commands.command()
@machine_name
@click.argument("step", type=click.Choice(STEPS))
@lab_directory
def hold(name: str, step: str, directory: Path) -> None:
    """Make a machine wait at a step until you release it."""
    _machine(directory, name).hold(step)
    click.echo(f"{name} will wait at {step} until `ironyard lab release {name}`.")


@commands.command()
@machine_name
@lab_directory
def release(name: str, directory: Path) -> None:
    """Let a held machine go on."""
    _machine(directory, name).release()
    click.echo(f"{name} is released.")


@commands.command()
@machine_name
@click.argument("seconds", type=click.IntRange(min=0))
@lab_directory
def silence(name: str, seconds: int, directory: Path) -> None:
    """Make a Redfish BMC drop every connection for a while, as one does that restarts. With 0, it answers again."""
    _redfish_machine(directory, name).bmc.go_silent(seconds)
    click.echo(f"The BMC of {name} is silent for {seconds} s.")


@commands.command()
@machine_name
@click.argument("message")
@click.option("--severity", type=click.Choice(["OK", "Warning", "Critical"], case_sensitive=False), default="Warning")
@lab_directory
def event(name: str, message: str, severity: str, directory: Path) -> None:
    """Add an entry to a Redfish BMC's event log."""
    _redfish_machine(directory, name).add_event(message, severity)
    click.echo(f"The event log of {name} has the entry.")


def _redfish_machine(directory: Path, name: str) -> LabMachine:
    if (machine := _machine(directory, name)).ipmi:
        raise LabError(f"{name} has an IPMI BMC. Name a machine that has a Redfish one.")
    return machine


@commands.command("set-bios")
@machine_name
@click.argument("setting", type=click.Choice(list(FACTORY_SETTINGS)))
@click.argument("value")
@lab_directory
def set_bios(name: str, setting: str, value: str, directory: Path) -> None:
    """Change a BIOS setting, as a technician would. Ironic sees it when it next reads the BIOS."""
    kind = {bool: click.BOOL, int: click.INT, str: click.STRING}[type(FACTORY_SETTINGS[setting])]
    _machine(directory, name).set_bios(**{setting: kind(value)})
    click.echo(f"{setting} is {value} on {name}.")


@commands.command("set-firmware")
@machine_name
@component_name
@click.argument("version")
@lab_directory
def set_firmware(name: str, component: str, version: str, directory: Path) -> None:
    """Change a component's firmware, as a technician would. Ironic sees it when it next reads the versions."""
    _machine(directory, name).set_firmware(component, version)
    click.echo(f"{component} is at {version} on {name}.")


@commands.command("firmware-url")
@component_name
@click.argument("version")
@lab_directory
def firmware_url(component: str, version: str, directory: Path) -> None:
    """Print the URL of a file that flashes a component to this version."""
    click.echo(Lab(directory).firmware_url(component, version))


@commands.command("add-drives")
@machine_name
@click.argument("count", type=click.IntRange(min=1))
@lab_directory
def add_drives(name: str, count: int, directory: Path) -> None:
    """Plug equal SSDs into a machine, of which Ironic can build RAID volumes."""
    machine = _machine(directory, name)
    machine.add_drives(count)
    click.echo(f"{name} now has these disks: {', '.join(machine.disks())}.")


@commands.command("swap-board")
@machine_name
@lab_directory
def swap_board(name: str, directory: Path) -> None:
    """Replace a machine's board. It gets new MACs, a new serial number and a new BMC password, and keeps its disks."""
    new = _machine(directory, name).swap_board()
    click.echo(f"{name} is off, and has the serial number {new.serial} and the boot MAC {new.boot_mac}.")
    click.echo(f"Its BMC's user is {new.bmc_username}, with the password {new.bmc_password}.")
