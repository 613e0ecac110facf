import click

from deploy.cli import options
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError


@click.command("bmc-password")
@click.argument("site")
@click.argument("name", metavar="HOST")
@options.data_dir
def bmc_password(site: str, name: str, data: DataDir) -> None:
    """Print a host's BMC credentials, and those of its recent changes, even if the host has been forgotten.

    It reads the database with the encryption key, and records an event."""
    from deploy.embedded.on_demand import existing_database

    with existing_database(data, "ironyard bmc-password"):
        from inventory.services.hosts.known_passwords import reveal_passwords

        if not (found := reveal_passwords(site, name)):
            raise SetupError(f"No BMC password is known for {name} in {site}. Check both names.")
    for line in found:
        click.echo("\t".join(line))
