"""A one-off command uses the running installation's private database, or else starts it for as long as it needs it."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator

from django.db import connection

from deploy import environment
from deploy.embedded.lock import DataDirInUse, exclusive_use
from deploy.embedded.paths import DataDir
from deploy.embedded.postgres import Postgres, accepts_connections
from deploy.embedded.processes import record_process, stop_orphans
from deploy.errors import SetupError
from deploy.keys import ensure_keys
from deploy.startup import LACKS_MIGRATIONS, check_key, database_obstacle, set_up_django

OTHER_START_SECONDS = 60


@contextlib.contextmanager
def private_database(data: DataDir, purpose: str) -> Iterator[None]:
    """Have the private database run.

    Enter this before Django reads its settings, since it may create the encryption key.
    """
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
                stack.enter_context(running_postgres(data))
                break
        yield


@contextlib.contextmanager
def existing_database(data: DataDir, purpose: str, *, migrated: bool = True) -> Iterator[None]:
    """Open the external database or the installation's own, with Django set up and the encryption key checked."""
    os.environ["IRONYARD_DATABASE_POOL_SIZE"] = "0"  # a pool would reconnect when the database stops
    with contextlib.ExitStack() as stack:
        if not environment.text("DATABASE_URL"):
            if not data.postgres_data.exists():
                raise SetupError(f"There is no installation in {data.root}. Give the --data-dir of `ironyard up`.")
            stack.enter_context(private_database(data, purpose))
        set_up_django()
        obstacle = database_obstacle()
        if obstacle and (migrated or obstacle != LACKS_MIGRATIONS):
            raise SetupError(f"Cannot use the database: {obstacle}")
        if not obstacle or _has_key_check():
            check_key()
        yield


def _has_key_check() -> bool:
    """Return whether the database holds its key check, which can be read while other tables await their migrations."""
    from inventory.models import KeyCheck

    return KeyCheck._meta.db_table in connection.introspection.table_names() and KeyCheck.objects.exists()


@contextlib.contextmanager
def running_postgres(data: DataDir) -> Iterator[None]:
    """Run the private PostgreSQL for the length of the block. The caller must hold the data directory's lock."""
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
