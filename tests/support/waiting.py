"""Tests wait for conditions, never for time."""

import time

# What the test is waiting for now. While there is something, the `fleet` fixture's observer looks more often.
awaited = []


def wait_for(condition, what="", timeout=60, *, hurry=True):
    """Call `condition` until it returns something true, and return that.

    `hurry=False` is for a wait that does not depend on the observer, whose looks would only take CPU from it.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.02
    if hurry:
        awaited.append(condition)
    try:
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise AssertionError(f"Waited {timeout} s for {what or condition}; the last answer was {value!r}")
            time.sleep(pause)
            pause = min(pause * 1.2, 0.07)
    finally:
        if hurry:
            awaited.remove(condition)
    return value
