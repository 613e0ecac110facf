"""A data directory records its child processes, so that those that outlive a killed supervisor can be stopped."""

import contextlib
import json
import os
import signal
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from deploy.embedded.child import Child
from deploy.embedded.files import write_private
from deploy.embedded.paths import DataDir

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
ORPHAN_STOP_SECONDS = 10


@dataclass(frozen=True)
class ProcessRecord:
    pid: int
    started: str
    stop_signal: int
    stops_last: bool
    directory_id: str

    def is_alive(self) -> bool:
        return start_time(self.pid) == self.started


def start_time(pid: int) -> str | None:
    """Return the process's start time, which with its pid identifies it for good.

    Return None if it has ended or is a zombie.
    """
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        if not BOOT_ID.exists():
            return str(process.create_time())
        # Ticks since boot: on Linux, a start time by the clock moves whenever the clock is set.
        ticks = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        return f"{BOOT_ID.read_text().strip()}/{int(ticks)}"
    except (psutil.Error, OSError):
        return None


def recorded_processes(data: DataDir) -> dict[str, ProcessRecord]:
    try:
        records = {name: ProcessRecord(**fields) for name, fields in json.loads(data.processes.read_text()).items()}
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, AttributeError):
        return {}
    # A copy of a data directory lists the original's processes, which are not its to stop.
    return {name: record for name, record in records.items() if record.directory_id == _directory_id(data)}


def _directory_id(data: DataDir) -> str:
    status = data.root.stat()
    return f"{status.st_dev}/{status.st_ino}"


def record_process(data: DataDir, child: Child) -> None:
    if child.process and (started := start_time(child.process.pid)):
        records = recorded_processes(data)
        records[child.name] = ProcessRecord(
            child.process.pid, started, child.stop_signal, child.stops_last, _directory_id(data)
        )
        write_private(data.processes, json.dumps({name: asdict(record) for name, record in records.items()}))


def stop_orphans(data: DataDir) -> list[str]:
    """Stop what an earlier run left behind, and return the names. The caller holds the data directory's lock."""
    orphans = {name: record for name, record in recorded_processes(data).items() if record.is_alive()}
    for last in (False, True):
        group = [record for record in orphans.values() if record.stops_last == last]
        for record in group:
            if record.is_alive():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(record.pid, record.stop_signal)
                    os.kill(record.pid, signal.SIGCONT)
        _wait_for_end(group)
        for record in group:
            if record.is_alive():
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(record.pid, signal.SIGKILL)
        _wait_for_end(group)
    return list(orphans)


def _wait_for_end(records: list[ProcessRecord]) -> None:
    deadline = time.monotonic() + ORPHAN_STOP_SECONDS
    while any(record.is_alive() for record in records) and time.monotonic() < deadline:
        time.sleep(0.05)
