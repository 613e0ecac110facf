"""The journal keeps the machines' state and the log of what was done to them in one file, so both change together."""

import json
import sqlite3
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MACHINE_KINDS = (
    *("bmc_write", "disk_erase", "image_write", "boot"),
    *("bios_change", "flash", "volume_change", "burn_in", "rescue"),
)
# These concern access to a BMC and do nothing to its machine, so they are listed only when asked for.
ACCESS_KINDS = ("account_write", "refused_write", "login", "failed_login")
KINDS = (*MACHINE_KINDS, *ACCESS_KINDS)
SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS machines (name TEXT PRIMARY KEY, state TEXT);
    CREATE TABLE IF NOT EXISTS log (seq INTEGER PRIMARY KEY, time REAL, machine TEXT, kind TEXT, detail TEXT);
"""


@dataclass(frozen=True)
class LogEntry:
    seq: int
    time: float
    machine: str
    kind: str
    detail: dict[str, Any]


class Journal:
    def __init__(self, directory: Path) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(directory / "machines.sqlite", timeout=30, check_same_thread=False)
        self._database.executescript(SCHEMA)

    def close(self) -> None:
        self._database.close()

    def commit(self, machine: str, state: dict[str, Any], happenings: Sequence[tuple[str, dict[str, Any]]]) -> None:
        with self._lock, self._database:
            self._database.execute("REPLACE INTO machines VALUES (?, ?)", (machine, json.dumps(state)))
            self._database.executemany(
                "INSERT INTO log VALUES (NULL, ?, ?, ?, ?)",
                [(time.time(), machine, kind, json.dumps(detail)) for kind, detail in happenings],
            )

    def saved_state(self, machine: str) -> dict[str, Any] | None:
        rows = self._query("SELECT state FROM machines WHERE name = :machine", machine=machine)
        return json.loads(rows[0][0]) if rows else None

    def entries(self, machine: str | None = None, kind: str | None = None, since: int = 0) -> list[LogEntry]:
        if kind not in (None, *KINDS):
            # A misspelt kind would otherwise prove that nothing happened.
            raise ValueError(f"{kind!r} is not one of {', '.join(KINDS)}")
        rows = self._query(
            "SELECT * FROM log WHERE seq > :since AND machine = coalesce(:machine, machine)"
            " AND kind = coalesce(:kind, kind) ORDER BY seq",
            since=since,
            machine=machine,
            kind=kind,
        )
        entries = [LogEntry(seq, at, name, what, json.loads(detail)) for seq, at, name, what, detail in rows]
        return [entry for entry in entries if kind or entry.kind in MACHINE_KINDS]

    def last_seq(self) -> int:
        return self._query("SELECT coalesce(max(seq), 0) FROM log")[0][0]

    def _query(self, statement: str, **parameters: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, parameters).fetchall()
