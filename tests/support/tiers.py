"""Marks each test with its tier, by the fixtures that it uses, and keeps a fast test from starting other programs."""

import inspect
import sys
from contextlib import contextmanager

import pytest

LAB_FIXTURES = {"lab", "own_lab"}
PROGRAM_FIXTURES = {"temporal", "kubernetes", "chromium", "subprocesses"}
# These are Python's audit events for starting a program.
SPAWN_EVENTS = {"subprocess.Popen", "os.exec", "os.posix_spawn", "os.spawn", "os.system"}
# Ironyard itself renders templates in this script.
TEMPLATE_SANDBOX = "inventory/templating/sandbox.py"

# This is a list of refusals while a fast test runs, and None at other times.
_refusals = None
__tracebackhide__ = True


@pytest.fixture(scope="session")
def subprocesses():
    """Declare that the test starts a program of its own, such as `ironyard`, a web server or helm."""


@pytest.fixture(scope="session")
def own_lab():
    """Declare that the test starts a lab of its own, in place of the shared one."""


def tier_of(item):
    if LAB_FIXTURES.intersection(item.fixturenames):
        return "lab"
    if PROGRAM_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("slow"):
        return "integration"
    return "fast"


def group_of(item):
    """One process runs all the lab's tests of `make test`, and then shares the remaining files with the other."""
    if tier_of(item) == "lab" and not item.get_closest_marker("extended"):
        return "lab"
    # The end-to-end tests share one installation, so they stay together.
    return "e2e" if item.path.parent.name == "e2e" else f"{item.path.parent.name}-{item.path.stem}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(tier_of(item))
        if item.path.parent.name == "e2e":
            item.add_marker("extended")
        item.add_marker(pytest.mark.xdist_group(group_of(item)))


def pytest_configure():
    sys.addaudithook(_refuse_programs)


def _is_allowed(arguments):
    """Python seeks a C library with ldconfig, gcc and ld. The schema generator has it seek GDAL, once in a process."""
    seeks_library = any(frame.f_globals.get("__name__") == "ctypes.util" for frame, *_ in inspect.stack(0))
    return seeks_library or TEMPLATE_SANDBOX in repr(arguments[:2])


def _refuse_programs(event, arguments):
    if _refusals is not None and event in SPAWN_EVENTS and not _is_allowed(arguments):
        # Later arguments hold the environment.
        _refusals.append(
            f"A fast test may start no program, but this one tried: {arguments[:2]}. "
            "Add the `subprocesses` fixture to the test, or to the fixture that starts it."
        )
        pytest.fail(_refusals[-1])


@contextmanager
def _guard(*, on):
    """Also fail for a refusal that was swallowed, or that was raised in another thread."""
    global _refusals
    outer, _refusals = _refusals, [] if on else None
    try:
        yield
    finally:
        refusals, _refusals = _refusals, outer
    if refusals:
        pytest.fail(refusals[0])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    with _guard(on=tier_of(item) == "fast"):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    with _guard(on=tier_of(item) == "fast"):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef):
    if fixturedef.argname != "postgres":
        return (yield)
    with _guard(on=False):
        return (yield)
