"""One attempt of an activity at its steps, and what it keeps between two polls."""

from typing import Any

from inventory.models import Operation
from inventory.policy.steps import STEPS
from inventory.services.operations import progress
from workflows.runtime.timings import Timings


class Attempt:
    def __init__(self, operation_id: str, names: list[str], timings: Timings) -> None:
        self.timings = timings
        self.operation_id = operation_id
        # The steps that are left, the present one first.
        self.names = names
        self.has_begun = False
        self.ironic_id: int | None = None
        # When each call of the present step was first found to have no answer.
        self.unanswered: dict[str, float] = {}
        # What the present step has begun in the background.
        self.begun: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return self.names[0]

    def begin(self) -> bool:
        """Begin the first unfinished step. Return False if earlier attempts finished every step."""
        if not (begun := progress.begin_attempt(self.operation_id, *self.names)):
            return False
        operation, name = begun
        self.names = self.names[self.names.index(name) :]
        self._enter(operation)
        return True

    def go_on(self, operation: Operation | None) -> None:
        """Move on from the present step, which is done. `operation` is given if the next has begun."""
        self.names, self.has_begun = self.names[1:], False
        if operation:
            self._enter(operation)

    def _enter(self, operation: Operation) -> None:
        self.has_begun, self.unanswered, self.begun = True, {}, {}
        self.ironic_id = (STEPS[self.name].on_target and operation.target_id) or operation.ironic_id
