"""PostgreSQL advisory locks and notification channels, named in one place."""

from enum import IntEnum, StrEnum

from inventory import prepared


class Lock(IntEnum):
    NAMES = 0x1A0001
    ADMISSION = 0x1A0002
    EVENT_NUMBERS = 0x1A0003
    OBSERVER = 0x1A0004
    IDEMPOTENCY_KEY = 0x1A0005
    PLACEMENT = 0x1A0006
    CONTROLLER = 0x1A0007
    WORKLOAD = 0x1A0008
    SIGN_IN = 0x1A0009


class Channel(StrEnum):
    EVENTS = "ironyard_events"
    OPERATIONS = "ironyard_operations"


def hold_until_commit(lock: Lock, key: str = "") -> None:
    prepared.run("SELECT pg_advisory_xact_lock($1, hashtext($2))", [int(lock), key])


def notify(channel: Channel) -> None:
    """Wake the channel's listeners when the transaction commits."""
    prepared.run(f"NOTIFY {channel}")
