"""Database connections for code that runs outside a request."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import InterfaceError, OperationalError, connection

from inventory.base.locks import is_lock_timeout


def release_connection() -> None:
    """Give this thread's connection back to the pool. A thread does so before it waits for anything else."""
    if not connection.in_atomic_block:
        connection.close()


@contextmanager
def borrowed_connection() -> Iterator[None]:
    try:
        yield
    finally:
        release_connection()


def direct_connection_params() -> dict[str, Any]:
    """Return the parameters for a psycopg connection outside the pool, which LISTEN and session locks need."""
    params = connection.get_connection_params()
    for djangos_own in ("cursor_factory", "context"):
        params.pop(djangos_own, None)
    return {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3} | params


@contextmanager
def isolated(what: object) -> Iterator[None]:
    """Log an error in the work on one row, so that the loop goes on to the others. A database outage still raises."""
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        if not is_lock_timeout(error):
            raise
        logging.getLogger(__name__).warning("%s is locked, and will be tried again", what)
    except Exception:
        logging.getLogger(__name__).exception("%s could not be moved on, and will be tried again", what)
