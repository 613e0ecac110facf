"""The private database for a one-off command: the running installation's, or else started for the occasion."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator

from deploy.embedded.lock import DataDirInUse, exclusive_use
from deploy.embedded.paths import DataDir
from deploy.embedded.postgres import Postgres, accepts_connections
from deploy.embedded.processes import record_process, stop_orphans
from deploy.keys import ensure_keys

OTHER_START_SECONDS = 60


@contextlib.contextmanager
def private_database(data: DataDir, purpose: str) -> Iterator[None]:
    """Enter it before Django reads its settings, since it may make the encryption key."""
    with contextlib.ExitStack() as stack:
        deadline = time.monotonic() + OTHER_START_SECONDS
        while not accepts_connections(data):
            try:
                stack.enter_context(exclusive_use(data, purpose))
            except DataDirInUse:
                # Its holder is starting or stopping the database.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
            else:
                stack.enter_context(_running_postgres(data))
                break
        yield


@contextlib.contextmanager
def _running_postgres(data: DataDir) -> Iterator[None]:
    stop_orphans(data)
    ensure_keys(data)
    postgres = Postgres(data)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # which would end us with the server still running
            signal.signal(number, lambda number, frame: sys.exit(128 + number))
    try:
        postgres.start()
        record_process(data, postgres)
        postgres.wait_until_ready()
        postgres.create_database()
        yield
    finally:
        postgres.stop()


def put_psql_on_path(data: DataDir) -> None:
    os.environ["PATH"] = os.pathsep.join([str(Postgres(data).bin_dir), *os.get_exec_path()])
