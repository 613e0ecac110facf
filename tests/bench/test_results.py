"""The benchmark's verdicts. It is run by `make bench`, and not here."""

import importlib
import pkgutil

import tests.bench
from tests.bench.results import Result, percentile


def test_a_result_misses_its_ratio_or_any_of_its_conditions():
    assert Result("", 11, 10, "s", at_most=1.1).misses == []
    assert Result("", 12, 10, "s", at_most=1.1).misses == ["≤ 1.1x"]
    assert Result("", 2, 10, "s", faster=5).misses == []
    assert Result("", 3, 10, "s", faster=5).misses == ["≥ 5x faster"]
    assert Result("", 1, 10, "s", at_most=1, conditions={"held": True, "broken": False}).misses == ["broken"]


def test_a_percentile_is_one_of_the_samples():
    assert [percentile(range(200, 0, -1), per_cent) for per_cent in (50, 95, 99, 100)] == [100, 190, 198, 200]


def test_every_part_still_fits_the_code_that_it_imports():
    names = [module.name for module in pkgutil.walk_packages(tests.bench.__path__, "tests.bench.")]

    assert "tests.bench.soak" in names and all(map(importlib.import_module, names))
