"""Maps each step's name to the function that runs it."""

from collections.abc import Callable

from inventory.policy.steps import base_name
from workflows.steps.step_run import StepRun

StepFunction = Callable[[StepRun], str]


class StepFunctions(dict[str, StepFunction]):
    """Finds the function of `flash:bios` under `flash`."""

    def __missing__(self, name: str) -> StepFunction:
        if base_name(name) == name:
            raise KeyError(name)
        return self[base_name(name)]


STEP_FUNCTIONS = StepFunctions()


def runs_step(*names: str) -> Callable[[StepFunction], StepFunction]:
    """Register the decorated function as the one that runs the steps of these names."""

    def register(function: StepFunction) -> StepFunction:
        if taken := STEP_FUNCTIONS.keys() & names:
            raise ValueError(f"The step {min(taken)} has a function already. Give the new step another name.")
        STEP_FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register
