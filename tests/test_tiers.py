"""The tiers, tried on a small suite in a pytest of its own."""

import os
import subprocess
import sys

SUITE = """
import ctypes.util, os, subprocess, threading
import pytest

@pytest.fixture
def lab(): pass

@pytest.fixture
def fleet(lab): pass

@pytest.fixture
def undeclared_server():
    os.system("touch started")

def test_plain():
    ctypes.util.find_library("not-installed")

def test_on_the_lab(fleet): pass

def test_declared(subprocesses):
    subprocess.run(["touch", "declared"])

@pytest.mark.slow
def test_slow(): pass

def test_undeclared():
    subprocess.run(["touch", "started"])

def test_undeclared_in_a_fixture(undeclared_server): pass

def test_undeclared_in_a_thread():
    thread = threading.Thread(target=subprocess.run, args=[["touch", "started"]])
    thread.start()
    thread.join()
"""


def test_fixtures_decide_the_tier_and_a_fast_test_that_starts_a_program_fails(subprocesses, tmp_path, pytestconfig):
    (tmp_path / "test_suite.py").write_text(SUITE)
    (tmp_path / "pytest.ini").write_text("[pytest]\nmarkers =\n fast\n integration\n lab\n slow\n xdist_group\n")
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(pytestconfig.rootpath)}

    def outcomes(tier):
        command = [sys.executable, "-m", "pytest", "-p", "tests.support.tiers", "-m", tier, "--verbose"]
        output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
        lines = [line.split() for line in output.splitlines() if line.startswith("test_suite.py::")]
        return {words[0].removeprefix("test_suite.py::test_"): words[1] for words in lines if len(words) > 1}

    assert outcomes("lab") == {"on_the_lab": "PASSED"}
    assert outcomes("integration") == {"declared": "PASSED", "slow": "PASSED"}
    assert outcomes("fast") == {
        "plain": "PASSED",
        "undeclared": "FAILED",
        "undeclared_in_a_fixture": "ERROR",
        "undeclared_in_a_thread": "FAILED",
    }
    assert (tmp_path / "declared").exists() and not (tmp_path / "started").exists()
