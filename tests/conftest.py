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
# They share nothing with other tests. Beside the lab, they make the two processes end together.
BALLAST = ("tests/deploy/test_up.py", "tests/deploy/test_manage.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs two processes: one has the lab, and the other most of the tests that need none."""
    for item in items:
        needs_lab = "lab" in item.fixturenames or item.path.parent.name == "lab"
        item.add_marker(pytest.mark.xdist_group("lab" if needs_lab or item.nodeid.startswith(BALLAST) else "no-lab"))
    gc.freeze()
    gc.set_threshold(20_000)
