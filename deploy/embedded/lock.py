"""One process at a time runs the servers of a data directory."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from deploy.embedded.paths import DataDir
from deploy.errors import SetupError


class DataDirInUse(SetupError):
    pass


@contextlib.contextmanager
def exclusive_use(data: DataDir, purpose: str) -> Iterator[None]:
    """Create the data directory if need be, and hold it. The kernel lets go when this process ends, however it ends."""
    with contextlib.ExitStack() as stack:
        try:
            _prepare(data)
            descriptor = os.open(data.lock, os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                holder = os.read(descriptor, 200).decode(errors="replace") or "another process"
                raise DataDirInUse(
                    f"Ironyard is already running in {data.root}: it is in use by {holder}. "
                    "Stop that, or choose another --data-dir."
                ) from None
            os.ftruncate(descriptor, 0)
            os.write(descriptor, f"`{purpose}` (process {os.getpid()})".encode())
        except OSError as error:
            raise _unusable(data, error.strerror or str(error)) from error
        yield


def _prepare(data: DataDir) -> None:
    if data.root.exists() and not data.root.is_dir():
        raise _unusable(data, "it is not a directory")
    data.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Checked before anything is written, since root would leave files that the real owner cannot replace.
    if data.lock.exists() and (owner := data.lock.stat().st_uid) != os.geteuid():
        raise SetupError(
            f"The installation in {data.root} belongs to the user with id {owner}. "
            "Run Ironyard as that user, or choose another --data-dir."
        )


def _unusable(data: DataDir, cause: str) -> SetupError:
    return SetupError(f"Cannot use {data.root} as the data directory: {cause}. Choose another --data-dir.")
