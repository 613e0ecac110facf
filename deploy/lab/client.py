"""This client starts a lab, or attaches to a running one, and controls it."""

import json
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import psutil
import requests

from deploy.lab import images, oldest_release
from deploy.lab.delays import Delays
from deploy.lab.errors import LabError
from deploy.lab.handles import LabIronic, LabLink, LabMachine
from deploy.lab.journal import Journal, LogEntry
from deploy.lab.loopback import direct_session
from deploy.lab.manifest import Manifest
from deploy.lab.plan import IronicPlan, LabPlan

TIMEOUT_SECONDS = 150


class Lab:
    def __init__(self, directory: Path, process: subprocess.Popen[bytes] | None = None) -> None:
        self.directory = directory
        self.process = process
        self._manifest = manifest = Manifest.load(directory)
        self.has_ipv6 = manifest.ipv6
        self.images = images.catalogue(manifest.services_url)
        if manifest.needs_guest_images:
            self.images |= images.guest_catalogue(manifest.vm_files_url)
        self.links = {site: LabLink(site, port, self._control) for site, port in manifest.link_ports.items()}
        self.ironics = {name: LabIronic(manifest, name, self._control) for name in manifest.ironics}
        self.machines = {name: LabMachine(manifest, name, self._control) for name in manifest.machines}

    @classmethod
    def start(cls, directory: Path | str, plan: LabPlan) -> Self:
        """Start or resume the lab in `directory`, and wait until it is ready. It ends when this process does."""
        directory = Path(directory).resolve()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        plan_file, log_file = directory / "plan.json", directory / "lab.log"
        plan_file.write_text(json.dumps(asdict(plan)))
        command = [sys.executable, "-m", "deploy.lab", "serve", str(directory), str(plan_file)]
        with log_file.open("ab") as log:
            earlier_output = log.tell()
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(LabError):
                    status = _call(Manifest.load(directory), "GET", "status", timeout=5)
                    if status["ready"] and status["pid"] == process.pid:
                        return cls(directory, process)
                time.sleep(0.2)
            output = log_file.read_bytes()[earlier_output:].decode(errors="replace").strip().removeprefix("Error: ")
            raise LabError(output[-2000:] or f"The lab did not become ready. See {log_file}.")
        except BaseException:
            process.communicate()  # closes its input, which stops it
            raise

    @classmethod
    def attach(cls, directory: Path | str) -> Self:
        lab = cls(Path(directory).resolve())
        lab.status()
        return lab

    def stop(self) -> None:
        """Stop the lab and its Ironics, and wait for that. The directory keeps everything for the next start."""
        if self.process:
            self.process.terminate()
            self.process.communicate(timeout=TIMEOUT_SECONDS)
            return
        with suppress(LabError, psutil.NoSuchProcess):
            process = psutil.Process(self.status()["pid"])
            process.terminate()
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def status(self) -> dict[str, Any]:
        return self._control("GET", "status")

    def delays(self) -> Delays:
        return Delays(**self.status()["delays"])

    def set_delays(self, link_ms: int | None = None, bmc_ms: int | None = None) -> None:
        """Change the delays that are given, for open connections too, until the lab stops."""
        self._control("PATCH", "delays", {"link_ms": link_ms, "bmc_ms": bmc_ms})

    def add_ironic(self, plan: IronicPlan) -> LabIronic:
        oldest_release.prepare(self.directory, [plan])
        self._control("POST", "ironics", asdict(plan))
        self.ironics[plan.name] = LabIronic(Manifest.load(self.directory), plan.name, self._control)
        return self.ironics[plan.name]

    def remove_ironic(self, name: str) -> None:
        self._control("DELETE", f"ironics/{name}")
        self.ironics.pop(name, None)

    def firmware_url(self, component: str, version: str) -> str:
        """Return the URL of a file that flashes `bios`, `bmc` or `nic:NIC1` to this version."""
        return f"{self._manifest.services_url}/firmware/{quote(component)}/{quote(version)}.bin"

    def reset_machines(self) -> None:
        self._control("POST", "reset-machines")

    def log(self, machine: LabMachine | str | None = None, kind: str | None = None, since: int = 0) -> list[LogEntry]:
        """Return what was done to the machines after `since`, oldest first. The lab need not be running.

        Logins, refused writes and changes of accounts are returned only when `kind` names them.
        """
        name = machine.name if isinstance(machine, LabMachine) else machine
        if name is not None and name not in self.machines:
            raise LabError(f"The lab has no machine named {name}.")
        with closing(Journal(self.directory)) as journal:
            return journal.entries(name, kind, since)

    def mark(self) -> int:
        with closing(Journal(self.directory)) as journal:
            return journal.last_seq()

    def _control(self, method: str, path: str, body: Any = None) -> Any:
        return _call(self._manifest, method, path, body)


def _call(manifest: Manifest, method: str, path: str, body: Any = None, timeout: float = TIMEOUT_SECONDS) -> Any:
    url = f"{manifest.services_url}/control/{path}"
    try:
        with direct_session() as session:
            reply = session.request(method, url, json=body, headers={"X-Lab-Secret": manifest.secret}, timeout=timeout)
    except requests.RequestException as error:
        raise LabError(f"The lab in {manifest.directory} is not running.") from error
    if reply.status_code == 409:
        raise LabError(reply.json()["error"])
    if not reply.ok:
        raise LabError(f"The lab answered {reply.status_code} to {method} {path}. See {manifest.directory}/lab.log.")
    return reply.json()
