import contextlib
import os

import click

from deploy.cli import options
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError


@click.command("sign-in")
@options.data_dir
@click.argument("username", required=False)
def sign_in(data: DataDir, username: str | None) -> None:
    """Print a link that signs USERNAME in once (by default, admin)."""
    from deploy import environment
    from deploy.embedded.on_demand import private_database
    from deploy.sign_in import sign_in_url
    from deploy.startup import database_obstacle, set_up_django

    os.environ["IRONYARD_DATABASE_POOL_SIZE"] = "0"  # a pool would reconnect when the database stops
    with contextlib.ExitStack() as stack:
        if not environment.text("DATABASE_URL"):
            if not data.postgres_data.exists():
                raise SetupError(f"There is no installation in {data.root}. Give the --data-dir of `ironyard up`.")
            stack.enter_context(private_database(data, "ironyard sign-in"))
        set_up_django()
        if obstacle := database_obstacle():
            raise SetupError(f"Cannot use the database: {obstacle}")
        click.echo(sign_in_url(username))
