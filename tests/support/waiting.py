"""Tests wait for conditions, never for time."""

import time

# What the test is waiting for now. While there is something, the observer's clock runs faster.
awaited = []


def wait_for(condition, what="", timeout=60, *, hurry=True, longest_pause=0.07):
    """Call `condition` until it returns something true, and return that.

    `hurry=False` is for a wait that does not depend on the observer, whose polls would only take CPU from it.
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
            pause = min(pause * 1.2, longest_pause)
    finally:
        if hurry:
            awaited.remove(condition)
    return value
