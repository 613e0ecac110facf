"""This client runs commands inside a guest through QEMU's guest agent, which needs none of the guest's network."""

import base64
import itertools
import json
import queue
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from deploy.lab.errors import LabError

PING_SECONDS = 5
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class CommandResult:
    status: int
    stdout: str
    stderr: str


class GuestAgent:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._replies: queue.Queue[dict[str, Any]] = queue.Queue()
        self._ids = itertools.count()
        self._one_call = threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def run(self, script: str, timeout: float) -> CommandResult:
        """Run a shell script as root, and wait for its end."""
        deadline = time.monotonic() + timeout
        self._wait_until_it_answers(deadline)
        process = self._call("guest-exec", {"path": "/bin/sh", "arg": ["-c", script], "capture-output": True}, deadline)
        while not (result := self._call("guest-exec-status", process, deadline))["exited"]:
            if time.monotonic() + POLL_SECONDS > deadline:
                raise LabError(f"The command still runs after {timeout:g} s. Start long work in the background.")
            time.sleep(POLL_SECONDS)
        stdout, stderr = (base64.b64decode(result.get(f"{name}-data", "")) for name in ("out", "err"))
        status = result["exitcode"] if "exitcode" in result else 128 + result["signal"]
        return CommandResult(status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))

    def _wait_until_it_answers(self, deadline: float) -> None:
        """Wait until the guest answers. A command sent while it boots would be lost, or would run later, unseen."""
        while deadline - time.monotonic() > PING_SECONDS and self._channel.fileno() != -1:
            with suppress(LabError):
                self._call("guest-ping", {}, time.monotonic() + PING_SECONDS)
                return
        self._call("guest-ping", {}, deadline)

    def _call(self, command: str, arguments: dict[str, Any], deadline: float) -> Any:
        with self._one_call:
            request = {"execute": command, "arguments": arguments, "id": next(self._ids)}
            try:
                self._channel.sendall(json.dumps(request).encode() + b"\n")
                reply: dict[str, Any] = {}
                while reply.get("id") != request["id"]:
                    reply = self._replies.get(timeout=max(0, deadline - time.monotonic()))
            except (OSError, queue.Empty):
                raise LabError("The guest does not answer. It may still be booting: look at its console.") from None
        if "error" in reply:
            raise LabError(f"The guest refused the command: {reply['error']['desc']}")
        return reply["return"]

    def _read(self) -> None:
        with suppress(OSError), self._channel.makefile("rb") as lines:
            for line in lines:
                with suppress(ValueError):
                    self._replies.put(json.loads(line))
