"""A missing program skips a test on a developer's machine, and fails it in CI."""

import os

import pytest


def fail_or_skip(reason):
    __tracebackhide__ = True
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
