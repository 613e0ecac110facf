"""This module supervises one Ironic process."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil
import requests

from deploy.lab import loopback, oldest_release
from deploy.lab.errors import LabError
from deploy.lab.ironic_config import write_configuration
from deploy.lab.ironic_database import DATABASE_FILE
from deploy.lab.manifest import Manifest
from deploy.lab.real_keystone import RealKeystone

START_SECONDS = 120
STOP_SECONDS = 6


class IronicProcess:
    def __init__(self, manifest: Manifest, name: str) -> None:
        self.name = name
        self.url = manifest.ironic_url(name)
        self.ca_file = str(manifest.ca_file)
        self._manifest = manifest
        self._directory = manifest.ironic_directory(name)
        self._record = self._directory / "process.json"
        self._log = self._directory / "ironic.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._phase = "starting"
        self._retired = False
        self._lock = threading.RLock()
        self._keystone = RealKeystone(manifest, name) if manifest.ironics[name].real_keystone else None

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.pid if process and process.poll() is None else None

    @property
    def status(self) -> str:
        """Return `stopped`, `starting`, `running` or `frozen`."""
        return self._phase if self.pid else "stopped"

    def describe(self) -> dict[str, Any]:
        return {"status": self.status, "pid": self.pid}

    def launch(self) -> None:
        with self._lock:
            if self.pid or self._retired:
                return
            self._end_orphan()
            port = self._manifest.ironic_port(self.name)
            loopback.listen(loopback.IPV4, port).close()  # a busy port gets a plain message
            files = self._configure()
            environment = {
                **os.environ,
                "PATH": f"{self._directory / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
                "TMPDIR": str(self._directory / "tmp"),
            }
            command = self._command()
            if self._manifest.ironics[self.name].release == "oldest":
                command = oldest_release.command()
                environment |= oldest_release.variables(self._directory)
            self._phase = "starting"
            with self._log.open("ab") as log:
                self._process = subprocess.Popen(
                    [*command, *(f"--config-file={path}" for path in files)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=environment,
                )
            started = psutil.Process(self._process.pid).create_time()
            self._record.write_text(json.dumps({"pid": self._process.pid, "started": started}))
            if self._keystone:
                self._keystone.start()

    def _configure(self) -> list[Path]:
        """Write the process's configuration files. A later one overrides an earlier one."""
        return [write_configuration(self._manifest, self.name)]

    def _command(self) -> list[str]:
        return [sys.executable, "-m", "deploy.lab.ironic_main"]

    def _end_orphan(self) -> None:
        """End the process that a killed lab left behind. The start time tells it from a reused pid."""
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            record = json.loads(self._record.read_text())
            orphan = psutil.Process(record["pid"])
            if abs(orphan.create_time() - record["started"]) > 1:
                return
            orphan.kill()
            # Its port is free only when its last thread has gone.
            deadline = time.monotonic() + STOP_SECONDS
            port = self._manifest.ironic_port(self.name)
            while not loopback.can_listen(loopback.IPV4, port) and time.monotonic() < deadline:
                time.sleep(0.05)

    def poll_ready(self) -> bool:
        if self.status == "stopped":
            last_words = "\n".join(self._log.read_text(errors="replace").splitlines()[-3:])
            raise LabError(f"Ironic {self.name} did not start. {self._log} ends with:\n{last_words}")
        if self.status == "starting":
            with suppress(requests.RequestException), loopback.direct_session() as session:
                session.get(self.url, verify=self.ca_file, timeout=5).raise_for_status()
                self._phase = "running"
        return self.status in ("running", "frozen")

    def start(self) -> None:
        self.launch()
        self.thaw()
        deadline = time.monotonic() + START_SECONDS
        while not self.poll_ready():
            if time.monotonic() > deadline:
                self.kill()
                raise LabError(f"Ironic {self.name} did not answer within {START_SECONDS} s. See {self._log}.")
            time.sleep(0.03)

    def stop(self) -> None:
        with self._lock:
            if self._process:
                self._process.terminate()
                self.thaw()
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(STOP_SECONDS)
            self.kill()

    def kill(self) -> None:
        with self._lock:
            if self._process:
                self._process.kill()
                self._process.wait()
                self._process = None
                self._record.unlink(missing_ok=True)

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        """Suspend the process, so that connections are still accepted but never answered."""
        with self._lock:
            if not self._process or self.status not in ("running", "frozen"):
                raise LabError(f"Ironic {self.name} is {self.status}, so it cannot be frozen.")
            self._process.send_signal(signal.SIGSTOP)
            self._phase = "frozen"

    def thaw(self) -> None:
        with self._lock:
            if self._process and self.status == "frozen":
                self._process.send_signal(signal.SIGCONT)
                self._phase = "running"

    def sync_power(self) -> None:
        with self._lock:
            if not self._process or self.status != "running":
                raise LabError(f"Ironic {self.name} is {self.status}, so it cannot read its machines' power.")
            self._process.send_signal(signal.SIGUSR1)

    def control_conductor(self, number: int, action: str) -> None:
        raise LabError(f"Ironic {self.name} has no separate conductor with the number {number}.")

    def wipe(self) -> None:
        """Restart the Ironic at the same URL with an empty database."""
        with self._lock:
            self.kill()
            for lost in ("http", "tftp"):
                shutil.rmtree(self._directory / lost, ignore_errors=True)
            (self._directory / "schema-created").unlink(missing_ok=True)
        self.start()

    def retire(self) -> None:
        """Stop the Ironic, and ignore any request to start that is still on its way."""
        self._retired = True
        self.stop()
        if self._keystone:
            self._keystone.stop()

    def issued_agent_token(self, node_uuid: str) -> str | None:
        with closing(sqlite3.connect(self._directory / DATABASE_FILE)) as database:
            row = database.execute("SELECT driver_internal_info FROM nodes WHERE uuid = ?", (node_uuid,)).fetchone()
        return json.loads(row[0]).get("agent_secret_token") if row else None
