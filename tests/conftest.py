import gc

import pytest

pytest_plugins = [
    "tests.support.browser",
    "tests.support.postgres",
    "tests.support.temporal",
    "tests.support.kubernetes",
    "tests.support.lab",
    "tests.support.fleet",
    "tests.support.proxy",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs two processes: one has the lab, and the other all the tests that need none."""
    for item in items:
        needs_lab = "lab" in item.fixturenames or item.path.parent.name == "lab"
        item.add_marker(pytest.mark.xdist_group("lab" if needs_lab else "no-lab"))
    gc.freeze()
    gc.set_threshold(20_000)
