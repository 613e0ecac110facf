"""Which activities run an operation's steps."""

from collections.abc import Sequence
from itertools import groupby

from inventory.steps import MINUTE, STEPS
from workflows.contracts import RUN_STEPS, StepCall

# Each step that powers or erases a machine is longer, so a workflow that was cancelled does not come to it.
LONGEST_SHORT_STEP = 5 * MINUTE


def step_call(name: str) -> StepCall:
    return StepCall(name, STEPS[name].title, STEPS[name].deadline_seconds)


def calls_for(names: Sequence[str]) -> list[StepCall]:
    """An activity costs more than a short step does, so short steps in a row share one."""
    calls = []
    for are_short, run in groupby(map(step_call, names), lambda call: call.deadline_seconds <= LONGEST_SHORT_STEP):
        steps = list(run)
        calls += [_together(steps)] if are_short and len(steps) > 1 else steps
    return calls


def _together(steps: list[StepCall]) -> StepCall:
    title = f"From '{steps[0].title}' to '{steps[-1].title}'"
    return StepCall(RUN_STEPS, title, sum(step.deadline_seconds for step in steps), [step.name for step in steps])
