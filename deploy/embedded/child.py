"""A child is one supervised process. It knows how to start and stop, when it is ready, and its last output."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import IO, Any

from deploy.errors import SetupError


class Child:
    stop_signal = signal.SIGTERM
    stops_last = False  # true of the servers that the other children use
    stop_seconds = 15.0
    start_seconds = 120.0

    def __init__(
        self,
        name: str,
        command: Sequence[str] = (),
        *,
        env: dict[str, str] | None = None,
        probe: Callable[[], bool] = lambda: True,
    ) -> None:
        self.name = name
        self.on_line: Callable[[str], None] = lambda line: None
        self.process: subprocess.Popen[str] | None = None
        self._command = command
        self._env = env
        self._probe = probe
        self._last_lines: deque[str] = deque(maxlen=20)
        self._reader: threading.Thread | None = None

    def start(self) -> None:
        self._spawn(self._command, env=self._env)

    def is_ready(self) -> bool:
        return self._probe()

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def unstick(self) -> None:
        """Override this to deal with a child that is alive but will never serve again.

        The supervisor calls it often.
        """

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + self.start_seconds
        while not self.is_ready():
            if not self.is_running():
                raise SetupError(f"{self.name} could not start: {self.cause_of_exit()}")
            if time.monotonic() > deadline:
                raise self.not_ready_in_time()
            time.sleep(0.05)

    def not_ready_in_time(self) -> SetupError:
        return SetupError(f"{self.name} was not ready after {self.start_seconds:g} s: {self.last_words()}")

    def ask_to_stop(self) -> None:
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.send_signal(signal.SIGCONT)  # a suspended process cannot act on it

    def wait_or_kill(self) -> None:
        if self.process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(self.stop_seconds)
        self.kill()

    def stop(self) -> None:
        self.ask_to_stop()
        self.wait_or_kill()

    def kill(self) -> None:
        """End the process and whatever it has left in its process group."""
        if self.process is None:
            return
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._finish_reading()
        self.process = None  # its pid may now go to another process

    def was_killed(self) -> bool:
        return self.process is not None and self.process.returncode in (-signal.SIGKILL, -signal.SIGTERM)

    def how_it_ended(self) -> str:
        status = self.process.returncode if self.process else 0
        return f"killed by signal {-status}" if status < 0 else f"exit status {status}"

    def cause_of_exit(self) -> str:
        self._finish_reading()
        return f"{self.last_words()} ({self.how_it_ended()})"

    def last_words(self) -> str:
        lines = list(self._last_lines)
        errors = [line for line in lines if any(word in line for word in ("FATAL", "PANIC", "Error"))]
        return (errors or lines or ["it printed nothing"])[-1].strip().removeprefix("Error: ")[:500]

    def _spawn(self, command: Sequence[str], **arguments: Any) -> None:
        self._last_lines.clear()
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                # Ctrl-C then reaches the parent alone, which stops its children in order.
                start_new_session=True,
                **arguments,
            )
        except OSError as error:
            raise SetupError(f"{self.name} could not start: {command[0]}: {error.strerror}.") from error
        self._reader = threading.Thread(target=self._read, args=[self.process.stdout], daemon=True)
        self._reader.start()

    def _read(self, output: IO[str]) -> None:
        with output:
            for line in output:
                if line.strip():
                    self._last_lines.append(line)
                    # A closed terminal or a full disk must not block the child on a full pipe.
                    with contextlib.suppress(OSError, ValueError):
                        self.on_line(line.rstrip())

    def _finish_reading(self) -> None:
        if self._reader:
            self._reader.join(1)  # bounded, since a grandchild may hold the pipe open
