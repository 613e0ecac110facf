"""How much work each measurement does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    moved: int = 100
    failed_over: int = 1000
    provisioned: int = 50
    # Ironyard and its baseline take turns this often, so that a slow minute of the machine hits both.
    rounds: int = 3
    ironics: int = 10
    hosts: int = 10_000
    requests: int = 100
    clients: int = 500
    changes_a_second: int = 200
    stream_seconds: int = 10
    stuck_operations: int = 30
    batch: int = 1000
    imported: int = 50_000
    long_wait_seconds: int = 45
    disk_hosts: int = 16
    idle_seconds: int = 40
    soak_seconds: int = 600
    most_ironics: int = 100
    hosts_an_ironic: int = 1000
    # Twelve polls, so that every Ironic's whole records are read again.
    watch_seconds: int = 120


FULL = Size()
QUICK = Size(
    moved=16,
    failed_over=80,
    provisioned=8,
    rounds=1,
    ironics=3,
    hosts=1500,
    requests=20,
    clients=50,
    stream_seconds=3,
    batch=150,
    imported=5000,
    long_wait_seconds=12,
    disk_hosts=8,
    idle_seconds=12,
    soak_seconds=30,
    most_ironics=20,
    hosts_an_ironic=100,
    watch_seconds=15,
)
