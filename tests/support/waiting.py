"""Tests wait for conditions, never for time."""

import time


def wait_for(condition, what="", timeout=60):
    """Call `condition` until it returns something true, and return that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what or condition}; the last answer was {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
