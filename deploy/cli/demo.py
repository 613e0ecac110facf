import threading
from pathlib import Path
from typing import TYPE_CHECKING

import click

from deploy.cli import options
from deploy.cli.lab import require_lab_extra
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError

if TYPE_CHECKING:
    from deploy.embedded.installation import Installation

RETRY_SECONDS = 10
FILL_ATTEMPTS = 3


@click.command()
@options.data_dir
@options.port
@options.listen
@options.public_url
def demo(data: DataDir, port: int, listen: str, public_url: str | None) -> None:
    """Run everything, with a lab of real Ironics and a fleet that fills in while you watch."""
    require_lab_extra()
    from deploy.embedded.installation import open_installation

    listener = options.checked_listener(listen, port, public_url)
    lab_directory = data.root / "lab"
    with open_installation(data, listener, "ironyard demo") as installation:
        if data.postgres_data.exists() and not lab_directory.exists():
            installation.start()
            _refuse_a_real_fleet(data)
            _start_lab(installation, lab_directory)
        else:
            _start_lab(installation, lab_directory)  # first, because its Ironics take longest
            installation.start()
        token = installation.announce_when_ready().token
        stopping = threading.Event()
        try:
            arguments = (lab_directory, listener.local_url, token, stopping)
            threading.Thread(target=_fill_fleet, args=arguments, daemon=True).start()
            installation.run_until_stopped()
        finally:
            stopping.set()


def _refuse_a_real_fleet(data: DataDir) -> None:
    from inventory.models import Site

    if Site.objects.exists():
        raise SetupError(f"{data.root} holds a fleet that is not the demo's. Give the demo another --data-dir.")


def _start_lab(installation: "Installation", directory: Path) -> None:
    from deploy.lab.client import Lab
    from deploy.lab.errors import LabError

    def is_ready() -> bool:
        try:
            status = Lab.attach(directory).status()
        except LabError:
            return False
        # The pid tells our lab from one that somebody started in the same directory.
        return bool(status["ready"]) and status["pid"] == installation.pid_of("lab")

    installation.start_command("lab", ["lab", "start", "--data-dir", str(directory.parent)], is_ready)


def _fill_fleet(directory: Path, url: str, token: str, stopping: threading.Event) -> None:
    from deploy.embedded.supervisor import say
    from deploy.lab.client import Lab
    from deploy.lab.demo import populate

    for attempt in range(1, FILL_ATTEMPTS + 1):
        try:
            populate(Lab.attach(directory), url, token, stopping)
            return
        except Exception as error:  # whatever it was, the installation is still of use
            if stopping.is_set():
                return
            next_step = "Trying again." if attempt < FILL_ATTEMPTS else "Start the demo again to resume."
            say(f"Could not finish filling in the demo fleet: {error!r}. {next_step}")
        if stopping.wait(RETRY_SECONDS):
            return
