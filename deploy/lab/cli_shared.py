"""The commands of `ironyard lab` share these ways to name a lab and its machines."""

from pathlib import Path

import click

from deploy.embedded.paths import default_data_dir
from deploy.lab.client import Lab
from deploy.lab.errors import LabError
from deploy.lab.handles import LabMachine

lab_directory = click.option(
    "--data-dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=default_data_dir,
    callback=lambda context, option, data_dir: Path(data_dir).resolve() / "lab",
    help="Ironyard's data directory. The lab lives in its lab/ folder.",
)


def find_machine(running: Lab, name: str) -> LabMachine:
    if name not in running.machines:
        raise LabError(f"The lab has no machine named {name}. `ironyard lab status` lists them.")
    return running.machines[name]
