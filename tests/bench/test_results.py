"""The benchmark's verdicts. It is run by `make bench`, and not here."""

import importlib
import os
import pkgutil

import tests.bench
from tests.bench.driver import in_own_process
from tests.bench.results import Crash, Result, percentile


def test_a_result_misses_its_ratio_or_any_of_its_conditions():
    assert Result("", 11, 10, "s", at_most=1.1).misses == []
    assert Result("", 12, 10, "s", at_most=1.1).misses == ["≤ 1.1x"]
    assert Result("", 2, 10, "s", faster=5).misses == []
    assert Result("", 3, 10, "s", faster=5).misses == ["≥ 5x faster"]
    assert Result("", 1, 10, "s", at_most=1, conditions={"held": True, "broken": False}).misses == ["broken"]


def test_a_percentile_is_one_of_the_samples():
    assert [percentile(range(200, 0, -1), per_cent) for per_cent in (50, 95, 99, 100)] == [100, 190, 198, 200]


def test_a_part_that_crashes_or_dies_keeps_the_results_that_it_gave(subprocesses):
    first = Result("first", 1, 2, "s", at_most=1)

    def part(end):
        yield first
        end()

    given, crash = in_own_process("crashes", part, lambda: 1 / 0)
    assert (given, crash.part) == (first, "crashes") and "ZeroDivisionError" in crash.error
    assert list(in_own_process("dies", part, lambda: os._exit(3))) == [
        first,
        Crash("dies", "Its process ended with 3."),
    ]


def test_every_part_still_fits_the_code_that_it_imports():
    names = [module.name for module in pkgutil.walk_packages(tests.bench.__path__, "tests.bench.")]

    assert "tests.bench.soak" in names and all(map(importlib.import_module, names))
