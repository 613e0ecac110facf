"""One attempt of an activity at its steps, and what it keeps between two polls."""

import time
from dataclasses import dataclass, field
from typing import Any

from inventory.models import Operation
from inventory.nodes.node_fields import Node
from inventory.policy.actions import RECOVERY_MOVES
from inventory.policy.steps import STEPS
from inventory.services.operations import progress
from workflows.runtime.timings import Timings


@dataclass(frozen=True)
class JustRead:
    """The rows as the commit that began a step left them, and the node if the step before it passed that on."""

    operation: Operation
    node: Node | None
    at: float = field(default_factory=time.monotonic)


class Attempt:
    def __init__(self, operation_id: str, names: list[str], timings: Timings) -> None:
        self.timings = timings
        self.operation_id = operation_id
        # The steps that are left, the present one first.
        self.names = names
        self.has_begun = False
        self.ironic_id: int | None = None
        # The operation as this attempt found it, if it is a move of a failover or a recovery.
        self.recovery_move: Operation | None = None
        self.has_yielded = False
        # When each call of the present step was first found to have no answer.
        self.unanswered: dict[str, float] = {}
        # What the present step has begun in the background.
        self.begun: dict[str, Any] = {}
        self._just_read: JustRead | None = None

    @property
    def name(self) -> str:
        return self.names[0]

    def begin(self) -> bool:
        """Begin the first unfinished step. Return False if earlier attempts finished every step."""
        if not (begun := progress.begin_attempt(self.operation_id, *self.names)):
            return False
        operation, name = begun
        self.names = self.names[self.names.index(name) :]
        self._just_read = JustRead(operation, None)
        self._enter(operation)
        self.recovery_move = operation if operation.kind in RECOVERY_MOVES else None
        return True

    def go_on(self, operation: Operation | None, node: Node | None = None) -> None:
        """Move on from the present step, which is done. `operation` is given if the next has begun."""
        self.names, self.has_begun = self.names[1:], False
        self._just_read = JustRead(operation, node) if operation else None
        if operation:
            self._enter(operation)

    def take_just_read(self) -> JustRead | None:
        """Return what the commit that began this step left, if that was a moment ago. Only the first poll gets it."""
        left, self._just_read = self._just_read, None
        return left if left and time.monotonic() - left.at < self.timings.just_read else None

    def _enter(self, operation: Operation) -> None:
        self.has_begun, self.unanswered, self.begun = True, {}, {}
        self.ironic_id = (STEPS[self.name].on_target and operation.target_id) or operation.ironic_id
