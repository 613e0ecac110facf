"""A whole installation, started with the real command, for end-to-end tests."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

from deploy.embedded.paths import DataDir
from deploy.embedded.ports import free_port
from deploy.embedded.processes import recorded_processes
from tests.support.waiting import wait_for

IRONYARD = ["-P", "-m", "deploy.cli"]


def user_environment(**variables):
    """The environment of somebody at a terminal, without the variables that `tests.settings` sets."""
    kept = ("IRONYARD_PROGRAMS_DIR", "IRONYARD_POSTGRES_USER")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in kept or not name.startswith(("IRONYARD_", "DJANGO_"))
    }
    return inherited | variables


def run_ironyard(*arguments, **variables):
    command = [sys.executable, *IRONYARD, *map(str, arguments)]
    return subprocess.run(command, env=user_environment(**variables), capture_output=True, text=True, timeout=90)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Installation:
    """`directory` is the data directory. The port stays the same across restarts. Also a context manager."""

    def __init__(self, directory, command="up", *, arguments=(), env=None, python=sys.executable, **popen_arguments):
        self.directory = Path(directory).resolve()
        self.port = free_port()
        self.process = None
        self.url = self.token = self.sign_in_url = self.temporal = None
        self._data = DataDir(self.directory)
        self._command = [python, *IRONYARD, command, "--data-dir", str(directory), "--port", str(self.port), *arguments]
        self._popen_arguments = {"env": user_environment(**(env or {})), **popen_arguments}
        self._output = self.directory.with_name(f"{self.directory.name}.output")

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()

    def start(self, timeout=120):
        """Return when the installation says that it is ready."""
        # A killed run leaves its endpoints behind. Removing them is the product's job, so we only tell them apart.
        stale = self._read_endpoints()
        self.launch()

        def ready():
            assert self.process.poll() is None, f"ironyard ended with {self.process.returncode}"
            endpoints = self._read_endpoints()
            return endpoints if endpoints != stale else None

        try:
            endpoints = wait_for(ready, "endpoints.json", timeout)
        except BaseException as error:
            error.add_note(self.output())
            self.kill()
            raise
        self.url, self.token = endpoints["url"], endpoints["token"]
        self.sign_in_url, self.temporal = endpoints["sign_in_url"], endpoints["temporal"]
        return self

    def launch(self):
        """Start the command, and do not wait."""
        self._output.parent.mkdir(parents=True, exist_ok=True)
        with self._output.open("a") as output:
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **self._popen_arguments,
            )

    def stop(self):
        """SIGTERM. Returns the exit status."""
        if self.process is None:
            return None
        try:
            if self.process.poll() is None:
                self.process.terminate()
            return self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        """kill -9 of all its processes, the lab's too under `demo`."""
        # Suspended first, so that none can react to the death of another or start a new one.
        doomed = set()
        while found := set(self.processes()) - doomed:
            doomed |= found
            for process in found:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        if self.process:
            self.process.wait()
        wait_for(lambda: not any(is_running(process) for process in doomed), "the killed processes to end")

    def processes(self):
        """The supervisor, its recorded children (even if orphaned), and all their descendants."""
        pids = [record.pid for record in recorded_processes(self._data).values() if record.is_alive()]
        if self.process and self.process.poll() is None:
            pids.append(self.process.pid)
        found = set()
        for pid in pids:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                found |= {process, *process.children(recursive=True)}
        return [process for process in found if is_running(process)]

    def pid_of(self, name):
        """The pid of "temporal", "postgres", "web", "worker" or "lab"; None while it is not running."""
        record = recorded_processes(self._data).get(name)
        return record.pid if record and record.is_alive() else None

    def output(self):
        """All that it has printed or logged, over all its runs. That includes the sign-in link printed on purpose."""
        files = [self._output, *sorted(self._data.logs.glob("*"))]
        return "\n".join(file.read_text(errors="replace") for file in files if file.exists())

    def _read_endpoints(self):
        try:
            return json.loads(self._data.endpoints.read_text())
        except FileNotFoundError:
            return None
