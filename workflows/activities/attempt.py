"""One try of an activity at its steps, and what it keeps between two looks."""

import time

from inventory.models import Operation
from inventory.services import progress
from inventory.services.operation_rows import read_operation
from inventory.steps import STEPS
from workflows.ironic.readings import Readings
from workflows.precedence import can_wait

# A look may have queued for a thread. After this long, it reads the rows again.
FRESH_SECONDS = 0.5


class Attempt:
    def __init__(self, operation_id: str, names: list[str]) -> None:
        self.operation_id = operation_id
        # The steps that are left, the present one first.
        self.names = names
        self.has_begun = False
        self.can_wait = False
        self.ironic_id: int | None = None
        # When each call of the present step was first found to have no answer.
        self.unanswered: dict[str, float] = {}
        self._left: tuple[Operation, Readings, float] | None = None

    @property
    def name(self) -> str:
        return self.names[0]

    def begin(self) -> bool:
        """False if earlier attempts finished every step."""
        if not (begun := progress.begin_attempt(self.operation_id, *self.names)):
            return False
        operation, name = begun
        self.names = self.names[self.names.index(name) :]
        self.can_wait = can_wait(operation)
        self._enter(operation, Readings())
        return True

    def go_on(self, operation: Operation | None, readings: Readings) -> None:
        """The present step is done. `operation` is given if the next has begun."""
        self.names, self.has_begun = self.names[1:], False
        if operation:
            self._enter(operation, readings)

    def _enter(self, operation: Operation, readings: Readings) -> None:
        self.has_begun, self.unanswered, self._left = True, {}, (operation, readings, time.monotonic())
        self.ironic_id = (STEPS[self.name].on_target and operation.target_id) or operation.ironic_id

    def what_is_known(self) -> tuple[Operation, Readings]:
        """A step's first look starts from what the step before has just read. After any wait, all is read again."""
        left, self._left = self._left, None
        if left and time.monotonic() - left[2] < FRESH_SECONDS:
            return left[:2]
        return read_operation(self.operation_id), Readings()
