"""A BMC flashes firmware in a task, which goes on whether or not anyone asks about it."""

import secrets
import threading
import time

import requests

from deploy.lab import firmware
from deploy.lab.loopback import direct_session
from deploy.lab.machine import FlashTask, Machine, without_credentials

KEPT_TASKS = 10


def begin_flash(machine: Machine, url: str) -> FlashTask:
    """Fetch the file, and start a task that flashes it. With a file that is of no use, the task fails."""
    task = FlashTask(secrets.token_hex(4), without_credentials(url))
    try:
        with direct_session() as session, session.get(url, timeout=30, stream=True) as response:
            response.raise_for_status()
            if found := firmware.read_file(next(response.iter_content(4096), b"")):
                task.component, task.version = found
            else:
                task.error = f"{task.url} is no firmware for this machine."
    except requests.RequestException:
        task.error = f"Cannot download {task.url}."
    with machine.change() as state:
        task.ends = time.time() + state.bmc.options.flash_seconds
        state.tasks = [*state.tasks[1 - KEPT_TASKS :], task]
    _start(machine, task)
    return task


def resume_flashes(machine: Machine) -> None:
    for task in machine.state.tasks:
        if task.running:
            _start(machine, task)


def _start(machine: Machine, task: FlashTask) -> None:
    threading.Thread(target=_finish_when_due, args=(machine, task), daemon=True).start()


def _finish_when_due(machine: Machine, task: FlashTask) -> None:
    with machine.changed:
        while task in machine.state.tasks:
            if machine.state.hold == "flash":
                machine.changed.wait()
            elif (left := task.ends - time.time()) > 0:
                machine.changed.wait(left)
            else:
                _finish(machine, task)
                return


def _finish(machine: Machine, task: FlashTask) -> None:
    with machine.change() as state:
        task.running = False
        if not task.error and machine.take_failure("flash"):
            task.error = "The image could not be verified (a fault set in the lab)."
        if task.error:
            machine.add_event(f"A firmware update failed. {task.error}", "Critical")
            return
        previous, state.firmware[task.component] = state.firmware[task.component], task.version
        machine.record("flash", component=task.component, version=task.version, previous=previous, url=task.url)
        machine.add_event(f"The firmware of {task.component} was updated from {previous} to {task.version}.")
        if task.component == "bmc":
            state.bmc.silent_until = time.time() + state.bmc.options.restart_seconds
