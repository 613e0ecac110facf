import shlex
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from deploy.cli import options
from deploy.cli.lab import require_lab_extra
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError

if TYPE_CHECKING:
    from deploy.embedded.installation import Installation
    from deploy.lab.kubernetes_service import KubernetesService

RETRY_SECONDS = 10
FILL_ATTEMPTS = 3


@click.command()
@options.data_dir
@options.port
@options.listen
@options.public_url
@click.option(
    "--kubernetes", is_flag=True, help="Add a Kubernetes API server, with BareMetalHosts for 4 more machines."
)
@options.vms
@options.kvm
@options.link_delay
@options.bmc_delay
def demo(
    data: DataDir,
    port: int,
    listen: str,
    public_url: str | None,
    kubernetes: bool,
    vms: int,
    kvm: bool,
    link_delay: int | None,
    bmc_delay: int | None,
) -> None:
    """Run everything, with a lab of real Ironics and a fleet that fills in while you watch."""
    require_lab_extra()
    from deploy.embedded.installation import open_installation
    from deploy.embedded.supervisor import say
    from deploy.lab.client import Lab
    from deploy.lab.demo import populate
    from deploy.lab.demo_kubernetes import populate_kubernetes
    from deploy.lab.kubernetes_service import KubernetesService, fetch_programs

    listener = options.checked_listener(listen, port, public_url)
    lab_directory = data.root / "lab"
    service = KubernetesService(data.root)
    with open_installation(data, listener, "ironyard demo") as installation:
        if kubernetes:
            fetch_programs()  # here, where a slow download does not count as a slow start
        _prepare_guests(lab_directory, vms, kvm)
        lab_flags = ["--vms", str(vms), *(["--kvm"] if kvm else []), *(["--kubernetes-machines"] if kubernetes else [])]
        lab_flags += ["--link-delay", str(link_delay or 0), "--bmc-delay", str(bmc_delay or 0)]
        if data.postgres_data.exists() and not lab_directory.exists():
            installation.start()
            _refuse_a_real_fleet(data)
            _start_lab(installation, lab_directory, lab_flags)
        else:
            _start_lab(installation, lab_directory, lab_flags)  # first, because its Ironics take longest
            installation.start()
        if kubernetes:
            _start_kubernetes(installation, service)
        url, token = listener.local_url, installation.announce_when_ready().token
        stopping = threading.Event()
        try:
            _fill("the demo fleet", lambda: populate(Lab.attach(lab_directory), url, token, stopping), stopping)
            if vms:
                console = ["ironyard", "lab", "console", "vm-1", "--data-dir", str(data.root)]
                print(f"To watch a virtual machine boot:\n  {shlex.join(console)}\n", flush=True)
            if kubernetes:
                print(f"To watch the BareMetalHosts:\n  {service.kubectl_line()} --watch\n", flush=True)
                _fill(
                    "the demo's Kubernetes",
                    lambda: populate_kubernetes(Lab.attach(lab_directory), service, url, token, stopping),
                    stopping,
                )
            elif service.directory.exists():
                say(
                    "This demo has a Kubernetes, which was not started. Ironyard cannot reach it, and leaves its hosts "
                    "as they are. Add --kubernetes to resume it."
                )
            installation.run_until_stopped()
        finally:
            stopping.set()


def _refuse_a_real_fleet(data: DataDir) -> None:
    from inventory.models import Site

    if Site.objects.exists():
        raise SetupError(f"{data.root} holds a fleet that is not the demo's. Give the demo another --data-dir.")


def _prepare_guests(directory: Path, vms: int, kvm: bool) -> None:
    """Build the guests' images here, where that does not count as a slow start."""
    from deploy.lab.errors import LabError
    from deploy.lab.plan import demo_plan
    from deploy.lab.vm.preparation import prepare_guests

    try:
        prepare_guests(directory, demo_plan(vms=vms, kvm=kvm))
    except LabError as error:
        raise SetupError(str(error)) from error


def _start_lab(installation: "Installation", directory: Path, flags: list[str]) -> None:
    from deploy.lab.client import Lab
    from deploy.lab.errors import LabError

    def is_ready() -> bool:
        try:
            status = Lab.attach(directory).status()
        except LabError:
            return False
        # The pid tells our lab from one that somebody started in the same directory.
        return bool(status["ready"]) and status["pid"] == installation.pid_of("lab")

    installation.start_command("lab", ["lab", "start", "--data-dir", str(directory.parent), *flags], is_ready)


def _start_kubernetes(installation: "Installation", service: "KubernetesService") -> None:
    arguments = ["lab", "kubernetes", "--quiet", "--data-dir", str(service.data_dir)]
    installation.start_command("kubernetes", arguments, lambda: service.is_ready(installation.pid_of("kubernetes")))


def _fill(what: str, populate: Callable[[], None], stopping: threading.Event) -> None:
    """Run `populate` on a background thread, while the main thread supervises the child processes."""
    from deploy.embedded.supervisor import say

    def keep_trying() -> None:
        for attempt in range(1, FILL_ATTEMPTS + 1):
            try:
                populate()
                return
            except Exception as error:  # whatever it was, the installation is still of use
                if stopping.is_set():
                    return
                next_step = "Trying again." if attempt < FILL_ATTEMPTS else "Start the demo again to resume."
                say(f"Could not finish filling in {what}: {error!r}. {next_step}")
            if stopping.wait(RETRY_SECONDS):
                return

    threading.Thread(target=keep_trying, daemon=True).start()
