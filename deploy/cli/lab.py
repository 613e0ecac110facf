from importlib.util import find_spec

import click

from deploy.cli import options
from deploy.errors import SetupError


def require_lab_extra() -> None:
    if not (find_spec("ironic") and find_spec("sushy_tools")):
        raise SetupError("The lab is not installed. Install Ironyard with its extra: pip install '.[lab]' in a clone.")


@click.command(context_settings=options.PASS_THROUGH, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def lab(arguments: tuple[str, ...]) -> None:
    """Run and control the lab: real Ironics with simulated machines."""
    require_lab_extra()
    from deploy.lab.cli import lab as lab_commands

    lab_commands.main(list(arguments), prog_name="ironyard lab")
