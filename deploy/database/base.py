"""After PostgreSQL restarts, replace all of the pool's connections at once.

Left alone, the pool finds them dead one by one and doubles its pause after each, so that several requests in a row
time out although the server is back.
"""

import time
from functools import partial
from weakref import WeakKeyDictionary

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool

# A worker takes a connection between any two calls to an Ironic, and a check is one more round trip.
TRUSTED_SECONDS = 0.25
_checked_at: WeakKeyDictionary[psycopg.Connection, float] = WeakKeyDictionary()


class DatabaseWrapper(base.DatabaseWrapper):
    @property
    def pool(self) -> ConnectionPool | None:
        pool = super().pool
        if pool is not None:
            # Django passes the pool's `check` argument itself, so settings cannot.
            pool._check = partial(_check_or_drain, pool)
        return pool


def _check_or_drain(pool: ConnectionPool, connection: psycopg.Connection) -> None:
    if time.monotonic() - _checked_at.get(connection, float("-inf")) < TRUSTED_SECONDS:
        return
    try:
        ConnectionPool.check_connection(connection)
        _checked_at[connection] = time.monotonic()
    except psycopg.OperationalError:
        pool.drain()
        raise
