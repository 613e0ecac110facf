"""This module runs the Temporal CLI's server on loopback, with its state in one SQLite file."""

import json
import os
import subprocess
import time
from pathlib import Path

from deploy.embedded.child import Child
from deploy.embedded.files import make_private_directory
from deploy.embedded.ports import LOOPBACK, accepts_connections
from deploy.embedded.programs import temporal_program

NAMESPACE = "default"
RETENTION = "720h"

DYNAMIC_CONFIG = {
    "frontend.enableServerVersionCheck": "false",
    # Cuts the wait for a workflow's first activity from about 90 ms to 30 ms.
    "history.transferProcessorMaxPollRPS": "1000",
    "history.timerProcessorMaxPollRPS": "1000",
    # A worker gets its next task in the answer to its last, and the server spends about half the CPU.
    "system.enableActivityEagerExecution": "true",
    "system.enableEagerWorkflowStart": "true",
}
# Less CPU for each workflow, at the price of some memory. SQLite takes one writer at a time anyway.
GO_SETTINGS = {"GOGC": "400", "GOMAXPROCS": "1"}


class Temporal(Child):
    stops_last = True

    def __init__(self, directory: Path, port: int, ui_port: int | None, *, durable: bool = True) -> None:
        super().__init__("temporal")
        self.address = f"{LOOPBACK}:{port}"
        self._directory = directory
        self._port = port
        self._ui_port = ui_port
        self._durable = durable
        self._program = str(temporal_program())
        self._next_question_at = 0.0

    def start(self) -> None:
        make_private_directory(self._directory)
        command = [self._program, "server", "start-dev", "--ip", LOOPBACK, "--port", str(self._port)]
        command += ["--ui-port", str(self._ui_port)] if self._ui_port else ["--headless"]
        # A relative name, because it becomes part of a URL, where "?" or "%" in the path would be misread.
        command += ["--db-filename", "temporal.db", "--log-level", "warn"]
        command += ["--sqlite-pragma", "journal_mode=WAL"]
        command += ["--sqlite-pragma", f"synchronous={'FULL' if self._durable else 'OFF'}"]
        for name, value in DYNAMIC_CONFIG.items():
            command += ["--dynamic-config-value", f"{name}={value}"]
        self._spawn(command, cwd=self._directory, env=GO_SETTINGS | cli_environment(self.address), umask=0o077)

    def is_ready(self) -> bool:
        """Return whether the namespace is served. The check sets its retention, which starts as one day."""
        if not all(accepts_connections(port) for port in (self._port, self._ui_port) if port):
            return False
        return (
            self._ask("operator", "namespace", "update", "--namespace", NAMESPACE, "--retention", RETENTION) is not None
        )

    def has_worker(self, task_queue: str, pid: int | None) -> bool:
        """Return whether the worker with this pid polls the queue.

        Temporal goes on listing a dead worker for minutes.
        """
        # Asked sparingly, since each question starts a process while the worker needs the CPU.
        if time.monotonic() < self._next_question_at or not accepts_connections(self._port):
            return False
        answer = self._ask("task-queue", "describe", "--task-queue", task_queue, "--output", "json")
        self._next_question_at = time.monotonic() + 0.5
        pollers = json.loads(answer or "{}").get("pollers") or []
        return any(poller["identity"].startswith(f"{pid}@") for poller in pollers)

    def _ask(self, *arguments: str) -> str | None:
        environment = cli_environment(self.address)
        try:
            done = subprocess.run([self._program, *arguments], env=environment, capture_output=True, timeout=10)
        except subprocess.TimeoutExpired:
            return None
        return done.stdout.decode() if done.returncode == 0 else None


def cli_environment(address: str, namespace: str = NAMESPACE) -> dict[str, str]:
    """Return an environment that points the CLI at this server, whichever Temporal the user's own settings name."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TEMPORAL_", "IRONYARD_"))}
    return inherited | {
        "TEMPORAL_ADDRESS": address,
        "TEMPORAL_NAMESPACE": namespace,
        "TEMPORAL_CONFIG_FILE": os.devnull,
    }
