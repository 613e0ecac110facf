"""One QEMU process lasts from a machine's power-on to its next power-off or reset."""

import json
import logging
import socket
import subprocess
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

from deploy.lab.errors import LabError
from deploy.lab.vm import console
from deploy.lab.vm.guest_agent import GuestAgent
from deploy.lab.vm.switch import Switch

logger = logging.getLogger(__name__)

START_SECONDS = 60
CHANNELS = ("monitor", "console", "guest")


class Qemu:
    """Creating this object starts QEMU. Once it has ended, `on_exit` learns whether the guest asked for a reset."""

    def __init__(
        self,
        directory: Path,
        arguments: Sequence[str],
        switch: Switch,
        on_console_line: Callable[[str], None],
        on_exit: Callable[["Qemu", bool], None],
    ) -> None:
        self._directory = directory
        self._log = directory / "qemu.log"
        self._on_console_line = on_console_line
        self._started: Future[None] = Future()
        threading.Thread(target=self._supervise, args=[arguments, switch, on_exit], daemon=True).start()
        try:
            self._started.result(START_SECONDS)
        except TimeoutError:
            self.kill()
            raise LabError(f"QEMU did not start within {START_SECONDS} s. See {self._log}.") from None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def press_power_button(self) -> None:
        self._command("system_powerdown")

    def _command(self, name: str) -> None:
        with suppress(OSError):  # QEMU has ended, which the supervising thread reports.
            self._channels["monitor"].sendall(json.dumps({"execute": name}).encode())

    def _supervise(self, arguments: Sequence[str], switch: Switch, on_exit: Callable[["Qemu", bool], None]) -> None:
        with ExitStack() as stack:
            try:
                self._spawn(stack, arguments, stack.enter_context(switch.port()))
            except OSError as error:
                self._started.set_exception(LabError(f"QEMU could not be started: {error}."))
                return
            self.guest = GuestAgent(self._channels["guest"])
            threading.Thread(target=self._copy_console, args=[self._channels["console"].dup()], daemon=True).start()
            reset = self._follow_monitor()
            self._process.wait()
        if self._started.done():
            on_exit(self, reset)
        else:
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            self._started.set_exception(LabError(f"QEMU could not start: {last_words[-300:]}"))

    def _spawn(self, stack: ExitStack, arguments: Sequence[str], port: socket.socket) -> None:
        pairs = {name: socket.socketpair() for name in CHANNELS}
        self._channels = {name: stack.enter_context(ours) for name, (ours, _) in pairs.items()}
        with ExitStack() as handed_over:
            far = {name: handed_over.enter_context(theirs).fileno() for name, (_, theirs) in pairs.items()}
            log = handed_over.enter_context(self._log.open("wb"))
            command = [
                # The kernel ends QEMU when this thread ends, so that no guest outlives a killed lab.
                *("setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-nodefaults", "-display", "none"),
                # A reset starts a new process, which boots from whatever the BMC has been told since.
                *("-no-reboot", *arguments, "-netdev", f"socket,id=switch,fd={port.fileno()}"),
                *(part for name in CHANNELS for part in ("-chardev", f"socket,id={name},fd={far[name]}")),
                *("-mon", "chardev=monitor,mode=control", "-serial", "chardev:console", "-device", "virtio-serial-pci"),
                *("-device", "virtserialport,chardev=guest,name=org.qemu.guest_agent.0"),
            ]
            self._process = subprocess.Popen(
                command,
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[port.fileno(), *far.values()],
                start_new_session=True,
            )

    def _follow_monitor(self) -> bool:
        """Read QEMU's monitor to its end, and return whether the guest reset itself."""
        reset = False
        self._command("qmp_capabilities")
        with suppress(OSError), self._channels["monitor"].makefile("rb") as lines:
            for message in map(json.loads, lines):
                if "return" in message and not self._started.done():
                    self._started.set_result(None)
                reset |= message.get("event") == "SHUTDOWN" and message["data"]["reason"] == "guest-reset"
                if message.get("event") == "STOP":
                    # QEMU pauses a guest that KVM cannot run, or whose disk is full, and it would seem on for good.
                    logger.warning("QEMU halted %s, which is now off. See %s.", self._directory.name, self._log)
                    self._process.kill()
        return reset

    def _copy_console(self, channel: socket.socket) -> None:
        unfinished = b""
        with channel, suppress(OSError), (self._directory / console.LOG_FILE).open("ab", buffering=0) as log:
            while data := channel.recv(65536):
                log.write(data)
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in lines:
                    self._on_console_line(line.decode(errors="replace"))
