"""This module runs the oldest Ironic's combined API and conductor in one process, with that release's Python.

It makes those of the changes in `ironic_main` that fit a release that runs on green threads.
"""

import ironic.cmd  # noqa: F401  It turns threads green, which has to happen before anything else is imported.

# isort: split
import gc
import os
import signal
import sqlite3
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from deploy.lab import ironic_main, loopback
from deploy.lab.ironic_database import DATABASE_FILE


def queue_green_writers(directory: Path) -> None:
    """Queue writers inside the process. A green thread that waited for the file lock would also stop its holder."""
    from ironic.db.sqlalchemy import api

    ironic_main.queue_database_writers(directory)
    open_session, lock = api._session_for_write, threading.RLock()

    @contextmanager
    def locked_session() -> Iterator[Any]:
        with lock, open_session() as session:
            yield session

    api._session_for_write = locked_session


def let_readers_pass_writers(directory: Path) -> None:
    """Enable SQLite's write-ahead log, as later releases of Ironic do themselves."""
    with closing(sqlite3.connect(directory / DATABASE_FILE)) as database:
        database.execute("PRAGMA journal_mode = WAL")


def main() -> None:
    # Ctrl-C reaches the whole process group. The lab then stops its Ironics itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    loopback.confine_process()
    ironic_main.shorten_password_hashes()

    from ironic.common import rpc_service, service, wsgi_service
    from ironic.conf import CONF

    ironic_main.allow_short_lock_retries()
    service.prepare_service("ironic", sys.argv)
    directory = Path(CONF.state_path)
    ironic_main.check_power_at_once()
    ironic_main.send_ipmi_commands_at_once()
    ironic_main.skip_checking_own_schemas()
    queue_green_writers(directory)
    ironic_main.ensure_schema(directory)
    let_readers_pass_writers(directory)
    conductor = rpc_service.RPCService(CONF.host, "ironic.conductor.manager", "ConductorManager")
    conductor.start()
    ironic_main.sync_power_on_signal(conductor)  # after the start, which gives the signal another meaning
    wsgi_service.WSGIService("ironic_api", CONF.api.enable_ssl_api).start()
    gc.freeze()
    gc.set_threshold(20_000)
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    while not stopping.is_set():
        time.sleep(0.2)
    conductor.stop()


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
