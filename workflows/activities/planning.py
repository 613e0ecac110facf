"""Decides which activities run an operation's steps."""

from collections.abc import Sequence
from itertools import groupby

from inventory.policy.steps import STEPS
from workflows.contracts import StepCall


def calls_for(names: Sequence[str]) -> list[StepCall]:
    """Give each step an activity of its own, unless its neighbours declare the same group as it does."""
    calls = []
    for group, run in groupby(names, lambda name: STEPS[name].group):
        neighbours = list(run)
        if group and len(neighbours) > 1:
            deadline = sum(STEPS[name].deadline_seconds for name in neighbours)
            calls.append(StepCall(group.name, group.title, deadline, neighbours))
        else:
            calls += map(_alone, neighbours)
    return calls


def _alone(name: str) -> StepCall:
    """Name the activity after the step, without the step's label."""
    step = STEPS[name]
    return StepCall(step.name, step.title, step.deadline_seconds, [] if step.name == name else [name])
