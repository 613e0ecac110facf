"""Helpers that run an operation's steps in the test's own thread, with no worker and no Temporal."""

from tests.support.timings import SHORT
from workflows.activities.polling import poll_step
from workflows.steps.attempt import Attempt


def begin(operation, *names, timings=SHORT):
    attempt = Attempt(str(operation.pk), list(names), timings)
    assert attempt.begin()
    return attempt


def poll(operation, name):
    """Make a new attempt at the step, call it once, and return whether it is done."""
    return poll_step(begin(operation, name)) is None
