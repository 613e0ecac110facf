"""The shell completes commands and options from their definitions, and names from the API."""

from collections.abc import Callable

import click
from click.shell_completion import get_completion_class

from deploy.cli.client.session import PAGE, Session
from deploy.errors import SetupError

_TIMEOUT = 3


def names_in(collection: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
        site, slash, name = start.rpartition("/")
        of_hosts = collection == "hosts"
        path, query = ("hosts/summaries/", {"q": name, "site": site}) if of_hosts else (f"{collection}/", {})
        try:
            with context.scope(cleanup=False):
                rows = Session(context.params).get(path, params=query | {"limit": PAGE}, timeout=_TIMEOUT)["results"]
        except (SetupError, OSError):
            return []
        key = parameter.metavar.strip("[].").lower() if parameter.metavar else "name"
        names = {site + slash + str(row.get(key) or row.get("username", "")) for row in rows}
        return sorted(each for each in names if each.startswith(start) and each.isprintable())

    return complete


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options and names.

    For bash, add this to ~/.bashrc: eval "$(ironyard completion bash)"
    """
    script = get_completion_class(shell)
    assert script is not None
    click.echo(script(context.find_root().command, {}, "ironyard", "_IRONYARD_COMPLETE").source())
