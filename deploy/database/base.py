"""This PostgreSQL backend adds a timeout for locks, and a pool that recovers at once after a restart.

With Django's own health checks, the pool finds its connections dead one by one and doubles its pause after each, so
that several requests in a row time out although the server is back. This backend replaces them all at the first.
"""

import select
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from django.db.backends.postgresql import base

LOCK_TIMEOUT_SECONDS: float = 10
# A busy process takes a connection hundreds of times a second, and a check costs a round trip.
TRUSTED_SECONDS = 2

# For each connection: the lock timeout that it was last given, and when.
_last_set: WeakKeyDictionary[psycopg.Connection, tuple[float, float]] = WeakKeyDictionary()


class _DeadConnection(psycopg.OperationalError):
    """A connection was obtained, and then failed its first statement."""


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # Setting the timeout is also the health check. A failed check empties the pool, so the next one is new.
        with suppress(_DeadConnection):
            return self._checked(super().get_new_connection(conn_params))
        return self._checked(super().get_new_connection(conn_params))

    def _checked(self, connection: psycopg.Connection) -> psycopg.Connection:
        try:
            connection.autocommit = True
            if not _is_trusted(connection):
                _set_lock_timeout(connection, LOCK_TIMEOUT_SECONDS)
        except psycopg.Error as error:
            connection.close()
            if self.pool:
                self.pool.drain()
                self.pool.putconn(connection)
            raise _DeadConnection(str(error)) from error
        return connection

    def prepare_database(self) -> None:
        """Lift the lock timeout, so that a migration waits for its locks however long that takes."""
        super().prepare_database()
        self.ensure_connection()
        _set_lock_timeout(self.connection, 0)


def _is_trusted(connection: psycopg.Connection) -> bool:
    """Return whether the connection was checked a moment ago, and the server has not hung up since."""
    seconds, at = _last_set.get(connection, (None, 0))
    if seconds != LOCK_TIMEOUT_SECONDS or time.monotonic() - at > TRUSTED_SECONDS:
        return False
    # An idle connection has nothing to read, unless the server has said goodbye.
    socket = select.poll()
    socket.register(connection.fileno(), select.POLLIN)
    return not socket.poll(0)


def _set_lock_timeout(connection: psycopg.Connection, seconds: float) -> None:
    # A statement sets it, because a proxy such as PgBouncer refuses it as a connection option.
    # JIT goes with it: compiling a query that is wrongly estimated to be large takes longer than any of ours runs.
    connection.execute("SELECT set_config('lock_timeout', %s, false), set_config('jit', 'off', false)", [f"{seconds}s"])
    _last_set[connection] = seconds, time.monotonic()
