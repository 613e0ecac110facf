"""A workspace is the directory in which a guest image is built, with the steps that all the builds share."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path

from deploy.lab.errors import LabError
from deploy.lab.vm.prerequisites import KEYRING, search_path

POLL_SECONDS = 0.1
SUITE = "bookworm"
GUEST_FILES = Path(__file__).with_name("guest")
# The last three skip work that takes long under emulation.
KERNEL_PARAMETERS = "console=ttyS0 quiet mitigations=off no_timer_check cryptomgr.notests"
# Without tiny-initramfs, the kernel's package would bring in the much larger initramfs-tools.
KERNEL_PACKAGES = ("linux-image-cloud-amd64", "tiny-initramfs", "kmod", "udev")
BOOT_MODULES = ("virtio_pci", "virtio_scsi", "sd_mod", "raid1")
MODULES = (*BOOT_MODULES, "virtio_net", "virtio_console", "virtio-rng", "sr_mod", "isofs", "efivarfs", "vfat")
MODULES_FOR_FAT = ("nls_ascii", "nls_cp437", "nls_utf8")
# No guest needs these, and every byte of an image is copied and hashed under emulation.
LEFT_OUT = (
    "dev/*",
    "var/cache/*",
    "var/lib/apt",
    "var/lib/dpkg/info",
    "usr/share/bash-completion",
    "usr/share/doc",
    "usr/share/i18n",
    "usr/share/info",
    "usr/share/locale",
    "usr/share/man",
    "usr/share/perl*",
    "usr/share/zoneinfo/right",
    "usr/lib/udev/hwdb.*",
    "usr/lib/x86_64-linux-gnu/gconv",
    "usr/lib/x86_64-linux-gnu/perl*",
    "usr/bin/perl*",
    # These come from the computer that builds the image.
    "etc/resolv.conf",
    "etc/hostname",
)


class Workspace:
    def __init__(self, directory: Path, log: Path, cancelled: threading.Event) -> None:
        self.directory = directory
        self.root = directory / "root"
        self._log = log
        self._cancelled = cancelled

    def run(self, *command: str | Path, stdin: bytes = b"", cwd: Path | None = None) -> None:
        environment = os.environ | {"PATH": search_path(), "MTOOLS_SKIP_CHECK": "1"}
        (given := self.directory / "stdin").write_bytes(stdin)
        with self._log.open("ab") as log, given.open("rb") as source:
            process = subprocess.Popen(
                command,
                stdin=source,
                stdout=log,
                stderr=log,
                cwd=cwd or self.directory,
                env=environment,
                umask=0o022,
                start_new_session=True,
            )
        while process.poll() is None:
            if self._cancelled.wait(POLL_SECONDS):
                # Unlike a kill, this lets mmdebstrap undo its mounts.
                os.killpg(process.pid, signal.SIGTERM)
                process.wait()
                raise CancelledError
        if process.returncode:
            lines = self._log.read_text(errors="replace").splitlines()
            cause = next((line for line in lines if line.startswith(("E: ", "ERROR: "))), "".join(lines[-1:]))
            raise LabError(f"{Path(command[0]).name} failed: {cause[:300]} See {self._log}, then try again.")

    def install_debian(
        self, packages: Iterable[str], left_out: Iterable[str] = (), hooks: Sequence[str] = (), configure: bool = True
    ) -> None:
        """Install the packages under `root`. Without `configure`, they are only unpacked."""
        archive = self.directory / "debian.tar"
        self.run(
            "mmdebstrap",
            f"--variant={'essential' if configure else 'extract'}",
            f"--keyring={KEYRING}",
            f"--include={','.join(packages)}",
            "--dpkgopt=force-unsafe-io",
            *(f"--customize-hook={hook}" for hook in hooks),
            SUITE,
            archive,
            *filter(None, [os.environ.get("IRONYARD_DEBIAN_MIRROR")]),
        )
        self.run("mkdir", self.root)
        exclusions = [f"--exclude=./{pattern}" for pattern in (*LEFT_OUT, *left_out)]
        self.run("tar", "--extract", "--no-same-owner", "--anchored", *exclusions, "--file", archive, cwd=self.root)
        archive.unlink()

    def keep_only_modules(self, *names: str) -> None:
        """Delete every kernel module but those that all guests need, the named ones, and their dependencies."""
        for path in set(self.root.glob("usr/lib/modules/**/*.ko")) - self.modules(*MODULES, *MODULES_FOR_FAT, *names):
            path.unlink()

    def modules(self, *names: str) -> set[Path]:
        """Return the files of the named kernel modules and of their dependencies."""
        (modules,) = (self.root / "usr/lib/modules").iterdir()
        wanted = {f"{name}.ko" for name in names}
        lines = (modules / "modules.dep").read_text().splitlines()
        families = [line.replace(":", "").split() for line in lines]
        return {modules / path for family in families if Path(family[0]).name in wanted for path in family}

    def add_guest_files(self, name: str) -> None:
        for path in (GUEST_FILES / name).rglob("*"):
            if path.is_file():
                self.write(path.relative_to(GUEST_FILES / name), path.read_text())

    def write(self, name: str | Path, text: str) -> None:
        """Write a file into the guest's tree, with modes that no umask and no checkout affects."""
        self.run(
            "install",
            "-D",
            f"--mode={755 if text.startswith('#!') else 644}",
            "stdin",
            self.root / name,
            stdin=text.encode(),
        )

    @property
    def kernel(self) -> Path:
        (path,) = (self.root / "boot").glob("vmlinuz-*")
        return path

    def make_initramfs(self, target: Path, files: Iterable[Path]) -> None:
        """Archive these files of the guest's tree, with the directories above them.

        It is not compressed, because a guest would take longer to inflate it than to read it.
        """
        relative = [path.relative_to(self.root) for path in files]
        names = sorted({name for path in relative for name in (path, *path.parents[:-1])})
        archive = ("cpio", "--create", "--null", "--format=newc", "--owner=0:0", "--file")
        self.run(*archive, target, stdin=b"\0".join(map(bytes, names)), cwd=self.root)

    def make_efi_partition(self, target: Path, mebibytes: int, files: Mapping[str, Path | str]) -> None:
        """Write a FAT file system. Each of `files` is a file to copy, or the text of one."""
        stage = self.directory / "efi"
        for name, content in files.items():
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).write_bytes(content.read_bytes() if isinstance(content, Path) else content.encode())
        self.run("mkfs.vfat", "-C", target, str(mebibytes * 1024))
        self.run("mcopy", "-s", "-i", target, *stage.iterdir(), "::")
