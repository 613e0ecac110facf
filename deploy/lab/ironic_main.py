"""This module runs Ironic's combined API and conductor in one process, tuned for a small, busy machine.

None of the changes alters what Ironic decides or answers. They have no setting of their own. docs/lab.md lists those
that a client can notice.
"""

import copy
import functools
import gc
import hashlib
import logging.config
import os
import signal
import sqlite3
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import jsonschema

from deploy.lab import loopback
from deploy.lab.ironic_database import DATABASE_FILE, write_lock

SESSION_KEY_ROUNDS = 600_000


def shorten_password_hashes() -> None:
    """Derive the key of Ironic's cache of Redfish sessions with one round of PBKDF2, and not 600,000 on each access."""
    derive = hashlib.pbkdf2_hmac

    def derive_briefly(hash_name: str, password: Any, salt: Any, iterations: int, dklen: int | None = None) -> bytes:
        return derive(hash_name, password, salt, 1 if iterations == SESSION_KEY_ROUNDS else iterations, dklen)

    hashlib.pbkdf2_hmac = derive_briefly


def check_power_at_once() -> None:
    """Skip the second that Ironic waits before it checks a power change, which the lab's machines make instantly."""
    from oslo_service import loopingcall

    start = loopingcall.BackOffLoopingCall.start

    def start_at_once(self: Any, initial_delay: float | None = None, **kwargs: Any) -> Any:
        return start(self, initial_delay=None, **kwargs)

    loopingcall.BackOffLoopingCall.start = start_at_once


def send_ipmi_commands_at_once() -> None:
    """Skip Ironic's pause between two IPMI commands to one address, since all of the lab's BMCs share one."""
    from ironic.drivers.modules import ipmitool

    class Forgetful(dict[str, float]):
        def __setitem__(self, address: str, time: float) -> None:
            pass

    ipmitool.LAST_CMD_TIME = Forgetful()


def queue_database_writers(directory: Path) -> None:
    from ironic.db.sqlalchemy import api

    open_session = api._session_for_write
    holds_lock: ContextVar[bool] = ContextVar("holds_lock", default=False)

    @contextmanager
    def locked_session() -> Iterator[Any]:
        with nullcontext() if holds_lock.get() else write_lock(directory):
            outer = holds_lock.set(True)
            try:
                with open_session() as session:
                    yield session
            finally:
                holds_lock.reset(outer)

    api._session_for_write = locked_session


def skip_checking_own_schemas() -> None:
    """Stop Ironic from checking, on every request, that its own constant request schemas are valid."""
    for draft in (jsonschema.Draft4Validator, jsonschema.Draft7Validator, jsonschema.Draft202012Validator):
        draft.check_schema = lambda *_, **__: None


def allow_short_lock_retries() -> None:
    """Allow a fraction of a second between retries on a locked node.

    Ironic takes that setting in whole seconds only.
    """
    from ironic.conf import conductor
    from oslo_config import types

    next(option for option in conductor.opts if option.name == "node_locked_retry_interval").type = types.Float(min=0)


def keep_database_connections() -> None:
    """Pool connections, since oslo.db opens the SQLite file anew for every query, and SQLite then parses the schema."""
    import sqlalchemy
    from oslo_db.sqlalchemy import engines  # type: ignore[import-untyped]

    create_engine = sqlalchemy.create_engine

    def create_pooled_engine(url: Any, **options: Any) -> Any:
        pooling = {"poolclass": sqlalchemy.QueuePool, "pool_size": 16, "max_overflow": -1, "pool_use_lifo": True}
        return create_engine(url, **options | pooling | {"pool_pre_ping": False})

    sqlalchemy.create_engine = create_pooled_engine
    engines._thread_yield = lambda *_: None  # a sleep after each query, which only green threads need


def remember_constants() -> None:
    """Cache values that cannot change while Ironic runs, and that it works out again on every request."""
    import pecan.util  # type: ignore[import-untyped]
    from ironic.api.controllers.v1 import node
    from ironic.db.sqlalchemy import api

    signature_of = functools.cache(pecan.util._getargspec)
    # By the function, because Ironic makes some controllers anew for each request.
    pecan.util._getargspec = lambda method: signature_of(getattr(method, "__func__", method))
    node.node_patch_schema = functools.cache(node.node_patch_schema)
    api._get_node_select = functools.cache(api._get_node_select)
    jsonschema.validators.extend = _plain_extensions_cached(jsonschema.validators.extend)


def _plain_extensions_cached(extend: Any) -> Any:
    cached = functools.cache(extend)
    return lambda base, *args, **kwargs: extend(base, *args, **kwargs) if args or kwargs else cached(base)


def skip_loading_from_empty_tables() -> None:
    """Skip loading a node's tags and traits while those tables are empty. That costs more than the node itself."""
    from sqlalchemy.orm import strategies

    loader: Any = getattr(strategies, "_SelectInLoader", None)
    if loader is None:
        return
    load = loader._load_for_path

    def load_unless_empty(self: Any, context: Any, path: Any, states: Any, load_only: Any, *rest: Any) -> None:
        table = self.mapper.local_table.name
        if table in ("node_tags", "node_traits") and not load_only:
            database = context.session.connection().connection.driver_connection
            if not database.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall():
                for state, overwrite in states:
                    if overwrite or self.key not in state.dict:
                        state.get_impl(self.key).set_committed_value(state, state.dict, [])
                return
        load(self, context, path, states, load_only, *rest)

    loader._load_for_path = load_unless_empty


def skip_polls_of_no_nodes(directory: Path) -> None:
    """End a periodic task early if no node is in the states that it looks for. Several run each second."""
    from ironic.conductor.base_manager import BaseConductorManager

    iter_nodes, lock = BaseConductorManager.iter_nodes, threading.Lock()
    database = sqlite3.connect(directory / DATABASE_FILE, timeout=30, check_same_thread=False)

    def iter_nodes_if_any(self: Any, *args: Any, **kwargs: Any) -> Any:
        if states := list((kwargs.get("filters") or {}).get("provision_state_in", ())):
            query = f"SELECT 1 FROM nodes WHERE provision_state IN ({', '.join('?' * len(states))}) LIMIT 1"
            with lock:
                if not database.execute(query, states).fetchall():
                    return iter(())
        return iter_nodes(self, *args, **kwargs)

    BaseConductorManager.iter_nodes = iter_nodes_if_any


def remember_drivers() -> None:
    """Cache the list of drivers. Call this once the conductor, the only one in its database, has registered them."""
    from ironic.objects import Conductor

    active, interfaces = Conductor.get_active_hardware_type_dict, Conductor.list_hardware_type_interfaces_dict
    known_active = functools.cache(lambda use_groups: active(None, use_groups=use_groups))
    known_interfaces = functools.cache(lambda names: interfaces(None, list(names)))
    Conductor.get_active_hardware_type_dict = lambda _, use_groups=False: copy.deepcopy(known_active(use_groups))
    Conductor.list_hardware_type_interfaces_dict = lambda _, names: list(map(dict, known_interfaces(tuple(names))))


def sync_power_on_signal(conductor: Any) -> None:
    """Have SIGUSR1 start a power sync at once."""
    from ironic.common.context import get_admin_context

    def sync() -> None:
        conductor.manager._sync_power_states(get_admin_context())

    signal.signal(signal.SIGUSR1, lambda *_: threading.Thread(target=sync, daemon=True).start())


def ensure_schema(directory: Path) -> None:
    marker = directory / "schema-created"
    if not marker.exists():
        from ironic.db import migration

        for unfinished in directory.glob("*.sqlite*"):
            unfinished.unlink()
        # Alembic would replace Ironic's logging setup with its own, and silence every logger that exists by now.
        logging.config.fileConfig = lambda *_, **__: None
        migration.create_schema()
        marker.touch()


def main() -> None:
    # Ctrl-C reaches the whole process group. The lab then stops its Ironics itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    loopback.confine_process()
    shorten_password_hashes()

    # The order matters: ironic.command picks the threading backend, and the rest reads settings when imported.
    import ironic.command  # noqa: F401
    from ironic.common import service

    allow_short_lock_retries()
    keep_database_connections()
    service.prepare_service("ironic", sys.argv)
    from ironic.conductor import rpc_service
    from ironic.conf import CONF

    check_power_at_once()
    send_ipmi_commands_at_once()
    queue_database_writers(Path(CONF.state_path))
    skip_checking_own_schemas()
    remember_constants()
    skip_loading_from_empty_tables()
    ensure_schema(Path(CONF.state_path))
    skip_polls_of_no_nodes(Path(CONF.state_path))
    conductor = rpc_service.RPCService(CONF.host, "ironic.conductor.manager", "ConductorManager", embed_api=True)
    sync_power_on_signal(conductor)
    conductor.start()
    remember_drivers()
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
