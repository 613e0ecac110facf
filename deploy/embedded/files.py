"""This module creates files and directories that only their owner can read."""

import os
import stat
from pathlib import Path

from deploy.errors import SetupError


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, so that neither a reader nor a crash ever finds half of it."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_private_directory(path: Path) -> None:
    path.mkdir(mode=0o700, exist_ok=True)
    if path.lstat().st_uid != os.geteuid() or path.stat().st_uid != os.geteuid():
        raise SetupError(f"{path} belongs to another user. Run Ironyard as that user, or choose another --data-dir.")
    if stat.S_IMODE(path.stat().st_mode) != 0o700:
        path.chmod(0o700)
