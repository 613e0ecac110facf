import os

import click

from deploy.cli import options
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError


@click.command(context_settings=options.PASS_THROUGH)
@options.data_dir
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def temporal(data: DataDir, arguments: tuple[str, ...]) -> None:
    """Run the Temporal CLI, pointed at this installation.

    For example: ironyard temporal -- workflow list
    """
    from deploy.embedded.programs import temporal_program

    only_help = not arguments or bool({"help", "-h", "--help", "--version"} & set(arguments))
    variables = dict(os.environ) if only_help else _pointed_at(data)
    os.execve(temporal_program(), ["temporal", *arguments], variables)


def _pointed_at(data: DataDir) -> dict[str, str]:
    from deploy import environment, temporal_cluster
    from deploy.embedded.addresses import Addresses
    from deploy.embedded.processes import recorded_processes
    from deploy.embedded.temporal import cli_environment

    if address := environment.text("TEMPORAL_ADDRESS"):
        # The user's own TEMPORAL_* variables stay, unless one of ours says otherwise.
        namespace = environment.text("TEMPORAL_NAMESPACE", "default")
        return {
            **os.environ,
            "TEMPORAL_ADDRESS": address,
            "TEMPORAL_NAMESPACE": namespace,
            **temporal_cluster.cli_variables(),
        }
    addresses, server = Addresses.load(data), recorded_processes(data).get("temporal")
    if addresses is None or server is None or not server.is_alive():
        raise SetupError(f"Ironyard is not running in {data.root}. Start `ironyard up`, or give its --data-dir.")
    return cli_environment(addresses.temporal)
