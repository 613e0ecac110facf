"""Retakes the pictures in docs/images, from a demo that it starts in a temporary directory."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
from playwright.sync_api import Page, sync_playwright

from deploy.lab.client import Lab
from tests.support.api import Api
from tests.support.browser import INSTALL, chromium_program, launch_chromium
from tests.support.installation import Installation
from tests.support.waiting import wait_for

IMAGES = Path(__file__).parent.parent / "docs" / "images"
PATIENCE = 1200
STOPPED_IRONIC = "ams-1"


def scenes(page: Page, demo: Installation) -> Iterator[str]:
    """Put each scene on the page, and yield the name of its picture."""
    api = Api(demo)

    def show(path: str, width: int = 1440, height: int = 900, theme: str = "light") -> None:
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        reply = page.goto(demo.url + path)
        if not reply.ok:
            raise click.ClickException(f"The demo answered {reply.status} for {path}.")
        page.locator("#connection[data-state=live]").wait_for()

    page.goto(demo.sign_in_url)
    wait_until_filled(api, demo.directory / "lab" / "demo.json")
    show("/hosts/?site=ams", width=1280, height=800)
    yield "hosts"
    show("/sites/ams/", theme="dark")
    yield "site"
    show("/clusters/edge/?lose=failure_domain:ams/rack-1", height=1010)
    yield "cluster"
    show(f"/rollouts/{api.get('rollouts/')['results'][0]['id']}/", width=1280)
    yield "rollout"

    Lab.attach(demo.directory / "lab").ironics[STOPPED_IRONIC].stop()
    until(lambda: api.get(f"ironics/{STOPPED_IRONIC}/")["status"] == "down", f"{STOPPED_IRONIC} to be down")
    show("/")
    yield "overview"
    show(f"/ironics/{STOPPED_IRONIC}/")
    page.locator(f"[hx-get='/ironics/{STOPPED_IRONIC}/failover/']").first.click()
    page.locator("#dialog [name=typed_name]").fill(STOPPED_IRONIC)
    yield "failover"


def until(condition, what: str) -> None:
    click.echo(f"Waiting for {what}")
    wait_for(condition, what, PATIENCE, longest_pause=2)


def wait_until_filled(api: Api, progress: Path) -> None:
    def hosts_are_finished() -> bool:
        done = json.loads(progress.read_text()) if progress.exists() else {}
        names = [key.removeprefix("hosts/") for key in done if key.startswith("hosts/")]
        return "rollout" in done and all(f"finished/{name}" in done for name in names)

    def is_quiet() -> bool:
        busy = api.get("operations/?state=queued&state=running")["results"]
        return not busy and all(each["state"] not in ("queued", "running") for each in api.get("rollouts/")["results"])

    until(hosts_are_finished, "the demo to build its fleet")
    until(is_quiet, "its cluster to run, and its rollout to ask for approval")


@click.command(help=__doc__)
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), default=IMAGES, help="Where they go.")
def main(output: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="ironyard-") as scratch, sync_playwright() as playwright:
        if not (program := chromium_program(playwright)):
            raise click.ClickException(f"There is no browser. {INSTALL}")
        # A run that fails replaces no picture, so that those in the docs are always of one demo.
        taken, demo = Path(scratch, "taken"), Installation(Path(scratch, "data"), "demo")
        click.echo("Starting the demo")
        demo.start(PATIENCE)
        try:
            page = launch_chromium(playwright, program).new_page()
            page.set_default_timeout(120_000)
            for name in scenes(page, demo):
                page.screenshot(path=taken / f"{name}.png")
                click.echo(f"Took {name}.png")
            shutil.copytree(taken, output, dirs_exist_ok=True)
        finally:
            demo.stop()
        if others := [each.name for each in output.glob("*.png") if not (taken / each.name).exists()]:
            raise click.ClickException(f"No scene makes {', '.join(others)}. Add one to {__file__}.")


if __name__ == "__main__":
    main()
