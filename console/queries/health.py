"""This module puts a host's `health_problems` into few words."""

from typing import Any

Problem = dict[str, Any]

_TITLES = {
    "bmc_unreachable": "BMC unreachable",
    "power_fault": "Power fault",
    "hardware_lost": "Hardware lost",
    "split_brain": "Split brain",
}


def title_of(problem: Problem) -> str:
    return _TITLES.get(problem["kind"], f"BMC health {problem['severity']}")


def worst_of(problems: list[Problem]) -> str | None:
    severities = {problem["severity"] for problem in problems}
    return next((each for each in ("critical", "warning") if each in severities), None)
