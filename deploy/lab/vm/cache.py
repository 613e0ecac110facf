"""The cache builds each guest image once, and keeps it beside the fetched programs."""

import fcntl
import hashlib
import inspect
import shutil
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from deploy.embedded.paths import programs_dir
from deploy.lab.errors import LabError
from deploy.lab.vm import prerequisites
from deploy.lab.vm.agent_image import build_agent
from deploy.lab.vm.system_image import build_system
from deploy.lab.vm.workspace import GUEST_FILES, Workspace

PROGRESS_SECONDS = 10


@dataclass(frozen=True)
class Build:
    name: str
    title: str
    recipe: Callable[[Workspace, Path], None]

    @cached_property
    def directory(self) -> Path:
        """Return the image's directory.

        Its name holds a digest of the recipe, so that a changed recipe is built afresh.
        """
        guest_files = [path for path in sorted(GUEST_FILES.rglob("*")) if path.is_file()]
        own_files = [path for path in guest_files if path.relative_to(GUEST_FILES).parts[0].startswith(self.name)]
        sources = [Path(inspect.getfile(self.recipe)), Path(inspect.getfile(Workspace)), *own_files]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        return programs_dir() / "vm" / f"{self.name}-{digest[:12]}"

    @property
    def log(self) -> Path:
        return self.directory.with_suffix(".log")

    def run(self, cancelled: threading.Event) -> None:
        """Build it, unless another process has done so meanwhile. The directory appears only when it is whole."""
        work = self.directory.with_suffix(".work")
        with self.directory.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.directory.exists():
                return
            shutil.rmtree(work, ignore_errors=True)
            (work / "output").mkdir(parents=True)
            self.log.write_text("")
            try:
                self.recipe(Workspace(work, self.log, cancelled), work / "output")
                (work / "output").rename(self.directory)
            finally:
                shutil.rmtree(work, ignore_errors=True)

    def progress(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        return "".join(lines[-1:]).strip().removeprefix("I: ")[:80] or "starting"


AGENT = Build("agent", "the agent's ramdisk", build_agent)
SYSTEM = Build("system", "the Debian disk image", build_system)


def prepare(builds: Sequence[Build] = (AGENT, SYSTEM), *, kvm: bool = False) -> None:
    """Check the prerequisites, and build what the cache lacks, with progress on standard error."""
    missing = [build for build in builds if not build.directory.exists()]
    prerequisites.require(build=bool(missing), kvm=kvm)
    if not missing:
        return
    cache, began = missing[0].directory.parent, time.monotonic()
    _say(f"Building {' and '.join(build.title for build in missing)} in {cache} (once; a few minutes)")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        _build_side_by_side(missing, began)
    except OSError as error:
        raise LabError(
            f"Cannot build in {cache}: {error.strerror}. "
            "Set IRONYARD_PROGRAMS_DIR to a directory that you can write to, with 3 GB free."
        ) from error
    _say(f"Built in {time.monotonic() - began:.0f} s.")


def _build_side_by_side(builds: Sequence[Build], began: float) -> None:
    """Run the builds in parallel. The first failure cancels the others, and so does Ctrl-C."""
    cancelled = threading.Event()
    with ThreadPoolExecutor(len(builds)) as pool:
        try:
            runs = {pool.submit(build.run, cancelled): build for build in builds}
            while runs:
                for finished in wait(runs, PROGRESS_SECONDS, FIRST_EXCEPTION).done:
                    finished.result()
                    del runs[finished]
                for build in runs.values():
                    _say(f"  {time.monotonic() - began:4.0f} s  {build.name}: {build.progress()}")
        finally:
            cancelled.set()


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
