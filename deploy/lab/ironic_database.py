"""An Ironic and a test may both write to the Ironic's SQLite file, so they share a lock."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

DATABASE_FILE = "ironic.sqlite"


@contextmanager
def write_lock(directory: Path) -> Iterator[None]:
    """Hold the writers' lock.

    SQLite fails a transaction that reads and then writes if another wrote meanwhile, whatever its timeout.
    """
    with (directory / "writer.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def open_database(directory: Path) -> Iterator[sqlite3.Connection]:
    """Open one transaction, during which Ironic writes nothing."""
    with write_lock(directory), closing(sqlite3.connect(directory / DATABASE_FILE, timeout=30)) as database:
        database.row_factory = sqlite3.Row
        database.execute("PRAGMA synchronous = OFF")
        with database:
            yield database
