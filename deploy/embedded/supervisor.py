"""The supervisor starts child processes, restarts them when they die, and stops them in order."""

import contextlib
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType, TracebackType

from deploy.embedded.child import Child
from deploy.embedded.paths import DataDir
from deploy.embedded.processes import record_process
from deploy.errors import SetupError

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 15.0
# A child that has lived this long is not crashing in a loop, so its next pause is short again.
STEADY_SECONDS = 30.0
# A start can fail by bad luck, such as a race for a port. A child that has worked before gets more tries.
FIRST_START_ATTEMPTS = 3
RESTART_ATTEMPTS = 8


def say(line: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone
        sys.stderr.write(f"{line}\n")
        sys.stderr.flush()


class StopRequested(KeyboardInterrupt):
    """This is a KeyboardInterrupt, so that libraries let it through and cancel what they were doing."""


@dataclass
class Watch:
    child: Child
    started_at: float = 0.0
    restart_at: float | None = None
    pause: float = 0.0
    ready: bool = False
    ever_ready: bool = False
    failed_starts: int = 0


class Supervisor:
    """Use a supervisor in a `with` block on the main thread.

    SIGTERM, Ctrl-C or a hang-up ends the block without an error.
    """

    def __init__(self, data: DataDir, first_pause: float = FIRST_PAUSE_SECONDS) -> None:
        self._data, self._first_pause = data, first_pause
        self._watches: list[Watch] = []
        self._stop_requested = False
        self._interruptible = True

    def __enter__(self) -> "Supervisor":
        numbers = [signal.SIGTERM, signal.SIGINT]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            numbers.append(signal.SIGHUP)
        self._earlier_handlers = {number: signal.signal(number, self._on_signal) for number in numbers}
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> bool:
        self._interruptible = False
        asked_to_stop = isinstance(error, StopRequested)
        if asked_to_stop:
            say("Stopping")
        for last in (False, True):
            group = [watch.child for watch in self._watches if watch.child.stops_last == last]
            for child in group:
                child.ask_to_stop()
            for child in group:
                child.wait_or_kill()
        for number, handler in self._earlier_handlers.items():
            signal.signal(number, handler)
        return asked_to_stop

    def start(self, child: Child) -> None:
        watch = Watch(child)
        self._watches.append(watch)
        self._launch(watch)

    def wait_until_ready(self, *children: Child) -> None:
        """Wait for these children, or for all, and supervise the others meanwhile."""
        awaited = [watch for watch in self._watches if not children or watch.child in children]
        began = time.monotonic()
        while True:
            self._supervise_children()
            late = [watch.child for watch in awaited if not watch.ready]
            if not late:
                return
            if time.monotonic() - began > late[0].start_seconds:
                raise late[0].not_ready_in_time()
            time.sleep(0.05)

    def run_until_stopped(self) -> None:
        while True:
            self._supervise_children()
            time.sleep(0.2)

    def _supervise_children(self) -> None:
        if self._stop_requested:
            raise StopRequested
        for watch in self._watches:
            if watch.restart_at is not None:
                if time.monotonic() >= watch.restart_at:
                    self._launch(watch)
            elif not watch.child.is_running():
                self._plan_restart(watch)
            elif watch.ready:
                watch.child.unstick()
            elif watch.child.is_ready():
                if watch.ever_ready:
                    say(f"{watch.child.name} is running again")
                watch.ready = watch.ever_ready = True
                watch.failed_starts = 0

    def _launch(self, watch: Watch) -> None:
        with self._uninterrupted():
            watch.child.start()
            watch.started_at, watch.restart_at = time.monotonic(), None
            record_process(self._data, watch.child)

    def _plan_restart(self, watch: Watch) -> None:
        child = watch.child
        # Being killed from outside says nothing about whether it can start.
        if not watch.ready and not child.was_killed():
            watch.failed_starts += 1
            if watch.failed_starts >= (RESTART_ATTEMPTS if watch.ever_ready else FIRST_START_ATTEMPTS):
                raise SetupError(f"{child.name} could not start: {child.cause_of_exit()}")
        if time.monotonic() - watch.started_at > STEADY_SECONDS:
            watch.pause = 0.0
        watch.pause = min(watch.pause * 2 or self._first_pause, LONGEST_PAUSE_SECONDS)
        say(f"{child.name} died ({child.how_it_ended()}); restarting it in {watch.pause:g} s")
        child.kill()
        watch.ready = False
        watch.restart_at = time.monotonic() + watch.pause

    @contextlib.contextmanager
    def _uninterrupted(self) -> Iterator[None]:
        """Defer a request to stop, since one between starting a child and noting its pid would lose the child."""
        self._interruptible = False
        try:
            yield
        finally:
            self._interruptible = True
            if self._stop_requested:
                raise StopRequested

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        first = not self._stop_requested
        self._stop_requested = True
        if first and self._interruptible:
            raise StopRequested
