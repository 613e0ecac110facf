"""PostgreSQL advisory locks and notification channels, named in one place."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, StrEnum

from django.db import OperationalError
from psycopg.errors import LockNotAvailable

from inventory.base.sql import run_sql


class Lock(IntEnum):
    """The advisory locks.

    An import holds `HOSTS` for as long as it runs, so take that one before any other subject's.
    """

    HOSTS = 0x1A0001
    ADMISSION = 0x1A0002
    EVENT_NUMBERS = 0x1A0003
    OBSERVER = 0x1A0004
    IDEMPOTENCY_KEY = 0x1A0005
    PLACEMENT = 0x1A0006
    CONTROLLER = 0x1A0007
    WORKLOAD = 0x1A0008
    SIGN_IN = 0x1A0009
    SITES = 0x1A0010
    IRONICS = 0x1A0011
    DISCOVERY_RULES = 0x1A0012
    IMAGES = 0x1A0013
    MANAGEMENT_CLUSTERS = 0x1A0014
    WEBHOOKS = 0x1A0015
    ACCOUNTS = 0x1A0016
    BMC = 0x1A0017
    # It guards the NetBox sources and their syncs. A sync takes it after `HOSTS`.
    NETBOX = 0x1A0040
    # Readings share it, so that none is compared with a profile that is being edited. Take it before a host's row.
    PROFILES = 0x1A0020
    # One rollout at a time counts the hosts that are down and takes more. Take it after the rollout's row.
    UNAVAILABLE_HOSTS = 0x1A0021
    # It guards one site's addresses and networks. Take it after the hosts' rows.
    ADDRESSES = 0x1A0030
    # One worker at a time counts the hosts that have changed.
    HOST_COUNTS = 0x1A0058
    # One worker at a time deletes old operations and adds them to the totals.
    RETENTION = 0x1A0071
    # Workers divide the warm standbys among themselves with it.
    WARM_COPIES = 0x1A0061


# Each guards the names of one kind of record, and what those records refer to. They are taken in this order.
SUBJECTS = (
    Lock.HOSTS,
    Lock.SITES,
    Lock.IRONICS,
    Lock.DISCOVERY_RULES,
    Lock.IMAGES,
    Lock.MANAGEMENT_CLUSTERS,
    Lock.WEBHOOKS,
    Lock.ACCOUNTS,
)


class Channel(StrEnum):
    EVENTS = "ironyard_events"
    OPERATIONS = "ironyard_operations"


def hold_until_commit(lock: Lock, key: str = "", *, shared: bool = False) -> None:
    run_sql(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s, hashtext(%s))", [int(lock), key])


def try_hold_until_commit(*locks: Lock) -> bool:
    """Take the locks without waiting, and say whether all were free. A loop comes back later if they were not."""
    return all(run_sql("SELECT pg_try_advisory_xact_lock(%s, hashtext(''))", [int(lock)])[0][0] for lock in locks)


@contextmanager
def lock_timeout(seconds: int) -> Iterator[None]:
    """Wait this long for locks within the block, which must be inside a transaction."""
    ((usual,),) = run_sql("SELECT current_setting('lock_timeout')")
    run_sql("SELECT set_config('lock_timeout', %s, true)", [f"{seconds}s"])
    yield
    run_sql("SELECT set_config('lock_timeout', %s, true)", [usual])


def is_lock_timeout(error: BaseException) -> bool:
    return isinstance(error, OperationalError) and isinstance(error.__cause__, LockNotAvailable)


def notify(channel: Channel) -> None:
    """Wake the channel's listeners when the transaction commits."""
    run_sql(f"NOTIFY {channel}")
