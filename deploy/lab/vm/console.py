"""This module reads a virtual machine's serial console, and what the agent says there that it did to the disks."""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deploy.lab.machine import without_credentials

LOG_FILE = "console.log"
POLL_SECONDS = 0.2
# The firmware clears the screen and moves the cursor, which would spoil a terminal.
CONTROL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b.|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
DOWNLOADING = re.compile(r"Attempting to download image from (\S+)")
WRITTEN = re.compile(r"Image (?:streamed onto|\S+ written to) device (\S+) in ")
ERASED = re.compile(r"Clean step completed: .*'step': '(erase_devices\w*)'")


def read_console(path: Path, follow: bool) -> Iterator[str]:
    """Yield the log as plain text. With `follow`, go on to yield whatever the guest prints later."""
    with path.open(encoding="utf-8", errors="replace", newline="\n") as log:
        while (text := log.read()) or follow:
            if text:
                yield CONTROL_CODES.sub("", text)
            else:
                time.sleep(POLL_SECONDS)


class AgentLog:
    """This parser converts the lines that one run of ironic-python-agent logs into entries for the lab's log."""

    def __init__(self) -> None:
        self._url: str | None = None

    def entry_for(self, line: str) -> tuple[str, dict[str, Any]] | None:
        if found := DOWNLOADING.search(line):
            self._url = without_credentials(found[1])
        elif found := WRITTEN.search(line):
            return "image_write", {"disk": found[1], "url": self._url}
        elif found := ERASED.search(line):
            return "disk_erase", {"step": found[1]}
        return None
