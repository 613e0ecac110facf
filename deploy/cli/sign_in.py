import click

from deploy.cli import options
from deploy.embedded.paths import DataDir


@click.command("sign-in")
@options.data_dir
@click.argument("username", required=False)
def sign_in(data: DataDir, username: str | None) -> None:
    """Print a link that signs USERNAME in once (by default, admin)."""
    from deploy.embedded.on_demand import existing_database
    from deploy.sign_in import sign_in_url

    with existing_database(data, "ironyard sign-in"):
        click.echo(sign_in_url(username))
