"""Programs whose packages conflict with Ironyard's get a virtual environment each, installed once in the cache."""

import hashlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from deploy.embedded.paths import programs_dir
from deploy.embedded.programs import installed_once, python_program
from deploy.errors import SetupError
from deploy.lab.errors import LabError

PINS = Path(__file__).with_name("pins")


@dataclass(frozen=True)
class PinnedEnvironment:
    """This virtual environment holds exactly the packages of `pins/NAME.txt`."""

    name: str
    title: str
    # The one Python that the pins work with, such as "3.11". Without it, the environment has Ironyard's own.
    python_version: str | None = None

    @property
    def pins(self) -> Path:
        return PINS / f"{self.name}.txt"

    @property
    def directory(self) -> Path:
        """Return the environment's directory.

        Its name holds a digest, so other pins or another Python get their own.
        """
        digest = hashlib.sha256(self.pins.read_bytes() + repr((sys.base_prefix, sys.version_info[:2])).encode())
        return programs_dir() / f"{self.name}-{digest.hexdigest()[:12]}"

    @property
    def python(self) -> Path:
        return self.directory / "bin" / "python"

    def prepare(self) -> Path:
        """Install the environment unless the cache has it, and return its directory."""
        try:
            return installed_once(self.title, self.directory, self._install)
        except SetupError as error:
            raise LabError(str(error)) from error

    def _install(self, lock: int) -> None:
        base = python_program(self.python_version) if self.python_version else sys.executable
        print(f"Installing {self.title} with pip into {self.directory} (once)", file=sys.stderr, flush=True)
        self._run(lock, base, "-m", "venv", "--clear", self.directory)
        options = ("--quiet", "--disable-pip-version-check", "--no-input", "--no-deps", "--requirement", self.pins)
        self._run(lock, self.python, "-m", "pip", "install", *options)

    def _run(self, lock: int, python: Path | str, *arguments: Path | str) -> None:
        # With -E, pip does not take a package on PYTHONPATH for installed.
        done = subprocess.run(
            [python, "-E", "-P", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            pass_fds=[lock],  # if we are killed, the lock lasts as long as the installation
        )
        if done.returncode != 0:
            last_words = "\n".join(done.stdout.strip().splitlines()[-5:])
            raise LabError(f"Cannot install {self.title}. Check the network and pip's settings.\n{last_words}")
