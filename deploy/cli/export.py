from pathlib import Path
from urllib.parse import quote

import click

from deploy.cli import options
from deploy.cli.api_client import Api, url_option
from deploy.embedded.paths import DataDir


@click.command()
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["csv", "json", "bmh"]),
    help="bmh is BareMetalHost YAML.  [default: by the ending of FILE, or csv]",
)
@click.option("--site", metavar="SITE", help="Only this site's hosts.")
@click.option("--selector", metavar="TERMS", help="Only the hosts that match, as in state=available,gpus>0.")
@click.option(
    "--include",
    type=click.Choice(["state", "hardware"]),
    multiple=True,
    help="Add each host's state, or its inspected hardware. Give it twice for both.",
)
@click.option("-o", "--output", metavar="FILE", default="-", help="By default, standard output.")
@options.data_dir
@url_option
def export(
    format_name: str | None,
    site: str | None,
    selector: str | None,
    include: tuple[str, ...],
    output: str,
    data: DataDir,
    url: str | None,
) -> None:
    """Write the hosts that you may see, without secrets, in a form that can be imported again."""
    api = Api(data, url)
    if site:
        # A misspelt site would give an empty file.
        api.call("GET", f"sites/{quote(site, safe='')}/")
    by_ending = {".json": "json", ".yaml": "bmh", ".yml": "bmh"}.get(Path(output).suffix.lower(), "csv")
    query = {"format": format_name or by_ending, "site": site, "selector": selector, "include": include}
    content = api.call("GET", "exports/", params=query).content
    with click.open_file(output, "wb") as file:
        file.write(content)
