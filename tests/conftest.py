import gc

import pytest

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    "tests.support.tiers",
    "tests.support.browser",
    "tests.support.postgres",
    "tests.support.temporal",
    "tests.support.kubernetes",
    "tests.support.lab",
    "tests.support.timings",
    "tests.support.fleet",
    "tests.support.proxy",
    "tests.support.dialout",
    "tests.support.helm",
    "tests.support.added_kinds",
    "tests.support.rollouts",
    "tests.support.scripted",
    "tests.support.builders.records",
    "tests.support.metal3.controllers",
]
# `make test-vm` names this folder, and only then is it collected.
collect_ignore = ["vm"]


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(20_000)
