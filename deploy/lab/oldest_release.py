"""This module holds what the lab does differently for the oldest Ironic that Ironyard supports.

`python -m deploy.lab.oldest_release` installs that Ironic.
"""

import configparser
import sys
from collections.abc import Iterable
from pathlib import Path

import deploy
from deploy.lab.environments import PinnedEnvironment
from deploy.lab.errors import LabError
from deploy.lab.manifest import MANIFEST_FILE, Manifest
from deploy.lab.plan import IronicPlan

# The release is older than Python 3.12, and its pins have no wheels for the newest Pythons.
ENVIRONMENT = PinnedEnvironment("ironic-2023.1", "Ironic 2023.1", python_version="3.11")
LATER_INTERFACES = {"boot": {"redfish-https", "http", "http-ipxe"}, "deploy": {"noop"}, "inspect": {"agent"}}


def prepare(directory: Path, planned: Iterable[IronicPlan]) -> None:
    """Install the oldest release if a planned or existing Ironic needs it. A lab that is running cannot download."""
    kept = Manifest.load(directory).ironics.values() if (directory / MANIFEST_FILE).exists() else ()
    if any(ironic.release == "oldest" for ironic in (*planned, *kept)):
        ENVIRONMENT.prepare()


def adapt_settings(settings: configparser.ConfigParser) -> None:
    """Turn the settings of the newest release into those that mean the same to the oldest."""
    tls_files = {option: path for option, path in settings["api"].items() if option in ("cert_file", "key_file")}
    settings.read_dict({"redfish": {"use_swift": False}, "ssl": tls_files})
    # Ironic does not start with an enabled interface that it does not know.
    for kind, later in LATER_INTERFACES.items():
        option = f"enabled_{kind}_interfaces"
        names = settings["DEFAULT"][option].split(",")
        settings["DEFAULT"][option] = ",".join(name for name in names if name not in later)


def command() -> list[str]:
    return [str(ENVIRONMENT.python), "-P", "-m", "deploy.lab.oldest_main"]


def variables(directory: Path) -> dict[str, str]:
    """Let its Python import the lab through a link, since the folder that holds the lab may hold Ironic 39 too."""
    link = directory / "python-path" / "deploy"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path(deploy.__file__).parent)
    return {"PYTHONPATH": str(link.parent)}


if __name__ == "__main__":
    try:
        print(f"{ENVIRONMENT.title}: {ENVIRONMENT.prepare()}")
    except LabError as problem:
        sys.exit(str(problem))
