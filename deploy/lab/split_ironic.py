"""A split Ironic runs as at large sites: an API process, several conductors and MariaDB, joined by JSON-RPC."""

import configparser
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from deploy.errors import SetupError
from deploy.lab import loopback
from deploy.lab.errors import LabError
from deploy.lab.ironic_process import STOP_SECONDS, IronicProcess
from deploy.lab.manifest import IRONIC_PASSWORD, IRONIC_USERNAME, Manifest
from deploy.lab.mariadb import MariaDB
from deploy.lab.split_ironic_main import READY
from deploy.lab.tethered import TetheredServer

MAIN = [sys.executable, "-m", "deploy.lab.split_ironic_main"]


def ironic_process(manifest: Manifest, name: str) -> IronicProcess:
    return (SplitIronic if manifest.ironics[name].conductors else IronicProcess)(manifest, name)


@contextmanager
def _as_lab_error() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise LabError(str(error)) from error


class Conductor(TetheredServer):
    stop_seconds = STOP_SECONDS

    def __init__(self, manifest: Manifest, ironic: str, number: int) -> None:
        directory = manifest.ironic_directory(ironic)
        self.port = manifest.conductor_port(ironic, number)
        self.settings_file = directory / f"conductor-{number}.conf"
        self._log = directory / f"conductor-{number}.log"
        self._ready = threading.Event()
        files = [f"--config-file={path}" for path in (directory / "ironic.conf", self.settings_file)]
        path = f"{directory / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        environment = {**os.environ, "PATH": path, "TMPDIR": str(directory / "tmp")}
        super().__init__(f"Conductor {number} of {ironic}", [*MAIN, "conductor", *files], [self.port], environment)
        self.on_line = self._hear

    @property
    def status(self) -> str:
        return "stopped" if not self.is_running() else "running" if self.is_ready() else "starting"

    def start(self) -> None:
        self._ready.clear()
        super().start()

    def is_ready(self) -> bool:
        return self._ready.is_set()

    def send_signal(self, number: int) -> None:
        if self.process and self.status == "running":
            self.process.send_signal(number)

    def _hear(self, line: str) -> None:
        if line == READY:
            self._ready.set()
        with self._log.open("a") as log:
            log.write(f"{line}\n")


class SplitIronic(IronicProcess):
    """The inherited process is the API. Whatever is done to the Ironic is done to its other processes too."""

    def __init__(self, manifest: Manifest, name: str) -> None:
        super().__init__(manifest, name)
        self._database = MariaDB(manifest, name)
        numbers = range(1, manifest.ironics[name].conductors + 1)
        self._conductors = {number: Conductor(manifest, name, number) for number in numbers}

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"conductors": [each.status for each in self._conductors.values()]}

    def launch(self) -> None:
        with self._lock, _as_lab_error():
            if self._retired:
                return
            if not self._database.is_running():
                if not (self._directory / "schema-created").exists():
                    self._database.create()
                self._database.start()
                self._database.wait_until_ready()
            super().launch()
            for conductor in self._conductors.values():
                self._launch_conductor(conductor)

    def _configure(self) -> list[Path]:
        self._write_settings(own := self._directory / "api.conf", {})
        return [*super()._configure(), own]

    def _command(self) -> list[str]:
        return [*MAIN, "api"]

    def _launch_conductor(self, conductor: Conductor) -> None:
        if not conductor.is_running():
            self._write_settings(conductor.settings_file, {"json_rpc": {"port": conductor.port}})
            conductor.start()

    def _write_settings(self, path: Path, own: dict[str, dict[str, Any]]) -> None:
        """Write the file that a process reads after ironic.conf. The plan's options override it too."""
        shared: dict[str, dict[str, Any]] = {
            # Ironic appends the port to a conductor's host name, and calls the conductor by that name.
            "DEFAULT": {"rpc_transport": "json-rpc", "host": loopback.IPV4, "hash_ring_reset_interval": 1},
            "conductor": {
                "node_locked_retry_interval": 1,
                "node_locked_retry_attempts": 3,
                # A takeover is complete within ten seconds, where the defaults take up to four and a half minutes.
                "heartbeat_interval": 1,
                "heartbeat_timeout": 6,
                "check_provision_state_interval": 2,
                "sync_local_state_interval": 1,
            },
            "database": {"connection": self._database.url},
            "json_rpc": {
                "host_ip": loopback.IPV4,
                "auth_strategy": "http_basic",
                "http_basic_auth_user_file": self._directory / "htpasswd",
                "username": IRONIC_USERNAME,
                "password": IRONIC_PASSWORD,
            },
        }
        settings = configparser.ConfigParser(interpolation=None, default_section="unused")
        for layer in (shared, own, self._manifest.ironics[self.name].options):
            settings.read_dict(layer)
        with path.open("w") as file:
            settings.write(file)

    def poll_ready(self) -> bool:
        for conductor in self._conductors.values():
            if conductor.process and not conductor.is_running():
                raise LabError(f"{conductor.name} did not start: {conductor.cause_of_exit()}")
        return all(each.status != "starting" for each in self._conductors.values()) and super().poll_ready()

    def control_conductor(self, number: int, action: str) -> None:
        """Start, stop or kill one conductor. A conductor that is stopped leaves the hash ring at once."""
        if number not in self._conductors:
            return super().control_conductor(number, action)
        conductor = self._conductors[number]
        with self._lock, _as_lab_error():
            if self.status != "running":
                raise LabError(f"Ironic {self.name} is {self.status}. Start it first.")
            if action != "start":
                return conductor.stop() if action == "stop" else conductor.kill()
            self._launch_conductor(conductor)
        with _as_lab_error():
            conductor.wait_until_ready()

    def stop(self) -> None:
        with self._lock:
            for conductor in self._conductors.values():
                conductor.ask_to_stop()
            for conductor in self._conductors.values():
                conductor.wait_or_kill()
            super().kill()  # the API keeps nothing
            self._database.stop()

    def kill(self) -> None:
        with self._lock:
            super().kill()
            for server in (*self._conductors.values(), self._database):
                server.kill()

    def freeze(self) -> None:
        with self._lock:
            super().freeze()
            self._signal_conductors(signal.SIGSTOP)

    def thaw(self) -> None:
        with self._lock:
            self._signal_conductors(signal.SIGCONT)
            super().thaw()

    def sync_power(self) -> None:
        with self._lock:
            super().sync_power()  # which the API ignores
            self._signal_conductors(signal.SIGUSR1)

    def _signal_conductors(self, number: int) -> None:
        for conductor in self._conductors.values():
            conductor.send_signal(number)

    def issued_agent_token(self, node_uuid: str) -> str | None:
        row = self._database.first_row("SELECT driver_internal_info FROM nodes WHERE uuid = %s", node_uuid)
        return json.loads(row[0]).get("agent_secret_token") if row else None
