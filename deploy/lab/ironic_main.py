"""Runs Ironic's combined API and conductor in this process, tuned for a small, busy machine.

None of the changes alters what Ironic decides or answers. They have no setting of their own.
"""

import functools
import gc
import hashlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jsonschema

from deploy.lab import loopback


def remember_password_hashes() -> None:
    """Every Redfish access derives a cache key with 600,000 rounds of PBKDF2."""
    derive = functools.cache(hashlib.pbkdf2_hmac)
    lock = threading.Lock()

    def derive_once(*args: Any, **kwargs: Any) -> bytes:
        with lock:
            return derive(*args, **kwargs)

    hashlib.pbkdf2_hmac = derive_once


def check_power_at_once() -> None:
    """Ironic waits a second before it first checks a power change, which the lab's machines make instantly."""
    from oslo_service import loopingcall

    start = loopingcall.BackOffLoopingCall.start

    def start_at_once(self: Any, initial_delay: float | None = None, **kwargs: Any) -> Any:
        return start(self, initial_delay=None, **kwargs)

    loopingcall.BackOffLoopingCall.start = start_at_once


def queue_database_writers() -> None:
    """SQLite fails a transaction that reads and then writes if another wrote meanwhile, whatever its timeout."""
    from ironic.db.sqlalchemy import api

    open_session = api._session_for_write
    lock = threading.RLock()

    @contextmanager
    def session_in_turn() -> Iterator[Any]:
        with lock, open_session() as session:
            yield session

    api._session_for_write = session_in_turn


def skip_checking_own_schemas() -> None:
    """Ironic checks that its own, constant request schemas are valid schemas on every request."""
    for draft in (jsonschema.Draft4Validator, jsonschema.Draft7Validator, jsonschema.Draft202012Validator):
        draft.check_schema = lambda *_, **__: None


def ensure_schema(directory: Path) -> None:
    marker = directory / "schema-created"
    if not marker.exists():
        from ironic.db import migration

        for unfinished in directory.glob("*.sqlite*"):
            unfinished.unlink()
        migration.create_schema()
        marker.touch()


def main() -> None:
    # Ctrl-C reaches the whole process group. The lab then stops its Ironics itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    loopback.confine_process()
    remember_password_hashes()

    # The order matters: ironic.command picks the threading backend, and the rest reads settings when imported.
    import ironic.command  # noqa: F401
    from ironic.common import service

    service.prepare_service("ironic", sys.argv)
    from ironic.conductor import rpc_service
    from ironic.conf import CONF

    check_power_at_once()
    queue_database_writers()
    skip_checking_own_schemas()
    ensure_schema(Path(CONF.state_path))
    conductor = rpc_service.RPCService(CONF.host, "ironic.conductor.manager", "ConductorManager", embed_api=True)
    conductor.start()
    conductor.apiserver.server.socket.listen(256)  # with Ironic's own backlog of 5, a burst of clients gets resets
    gc.freeze()
    gc.set_threshold(20_000)
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    while not stopping.wait(1):  # a signal that lands on another thread does not end the wait
        pass
    conductor.stop()


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # Ironic's idle worker threads would keep the process alive
