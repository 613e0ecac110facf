"""This is the `ironyard` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import gc
from typing import Any

import click

from deploy.cli.ansible_inventory import ansible_inventory
from deploy.cli.backup import backup, restore
from deploy.cli.bmc_password import bmc_password
from deploy.cli.client.completion import completion
from deploy.cli.client.groups import client_groups
from deploy.cli.demo import demo
from deploy.cli.doctor import doctor
from deploy.cli.export import export
from deploy.cli.imports import import_file
from deploy.cli.lab import lab
from deploy.cli.manage import manage
from deploy.cli.rotate_key import rotate_key
from deploy.cli.sign_in import sign_in
from deploy.cli.temporal import temporal
from deploy.cli.up import up
from deploy.cli.validate import validate
from deploy.cli.web import web
from deploy.cli.worker import worker
from deploy.errors import SetupError


class OneLineErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(
                f"Cannot use {error.filename}: {error.strerror}. Check its owner, its mode and the free space."
            ) from error


@click.group(
    cls=OneLineErrors,
    commands=[
        up,
        demo,
        web,
        worker,
        temporal,
        validate,
        import_file,
        export,
        ansible_inventory,
        backup,
        restore,
        rotate_key,
        bmc_password,
        sign_in,
        doctor,
        manage,
        lab,
        completion,
    ],
)
@click.version_option(package_name="ironyard", prog_name="ironyard", message="%(prog)s %(version)s")
def main() -> None:
    """Run many OpenStack Ironics as one bare-metal fleet."""
    # Importing makes many objects and little garbage, and at Python's default a sixth of it goes on collecting.
    gc.set_threshold(20_000)


for group in client_groups(taken=set(main.commands)):
    main.add_command(group)
