"""After PostgreSQL restarts, replace all of the pool's connections at once.

Left alone, the pool finds them dead one by one and doubles its pause after each, so that several requests in a row
time out although the server is back.
"""

from functools import partial

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool


class DatabaseWrapper(base.DatabaseWrapper):
    @property
    def pool(self) -> ConnectionPool | None:
        pool = super().pool
        if pool is not None:
            # Django passes the pool's `check` argument itself, so settings cannot.
            pool._check = partial(_check_or_drain, pool)
        return pool


def _check_or_drain(pool: ConnectionPool, connection: psycopg.Connection) -> None:
    try:
        ConnectionPool.check_connection(connection)
    except psycopg.OperationalError:
        pool.drain()
        raise
