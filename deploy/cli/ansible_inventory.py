"""This is `ironyard ansible-inventory`, which answers as an inventory script of Ansible's does."""

import json

import click

from deploy.cli import options
from deploy.cli.client.session import Session
from deploy.embedded.paths import DataDir


@click.command("ansible-inventory")
@click.option("--list", "whole", is_flag=True, help="Print every group, and every host's variables.")
@click.option("--host", metavar="NAME", help="Print the variables of one host, by its name in the inventory.")
@click.option("--selector", metavar="TERMS", help="Only the hosts that match, as in state=provisioned.")
@options.data_dir
def ansible_inventory(whole: bool, host: str | None, selector: str | None, data: DataDir) -> None:
    """Print the hosts that you may see as an Ansible dynamic inventory, without secrets."""
    from deploy.cli.ansible_groups import inventory_of

    if whole == (host is not None):
        raise click.UsageError("Give either --list or --host NAME.")
    if selector is not None and not selector.strip():
        raise click.UsageError("The selector is empty. Give its terms, or leave it out to have every host.")
    hosts = Session({"data": data}).rows("hosts/", {"selector": selector})
    inventory = inventory_of(hosts, lambda warning: click.echo(f"warning: {warning}", err=True))
    variables = inventory["_meta"]["hostvars"]
    if host is not None and host not in variables:
        raise click.ClickException(f"The inventory has no host {host!r}. Use a name that --list prints.")
    click.echo(json.dumps(inventory if host is None else variables[host]))
