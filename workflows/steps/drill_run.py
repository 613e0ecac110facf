"""Lets a step of a real move work on a drill's copy, with no write to the host's records."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

from inventory.base.errors import OperationFailed
from inventory.models import DrillCheck, Host, Step
from inventory.nodes.node_fields import Node
from inventory.policy.steps import STEPS
from inventory.services.failover import drills
from inventory.services.hosts.snapshots import snapshot_of
from inventory.services.operations.finish import INTERNAL_ERROR
from workflows.ironic.client import IronicClient, Json
from workflows.ironic.drill_copy import disguised_host, disguised_snapshot
from workflows.steps.step_run import Pending, StepRun


class CopyRun(StepRun):
    """One call of the step that a check is in. The preflight gets the real host, and later steps get its copy."""

    def __init__(self, drill: StepRun, check: DrillCheck, host: Host) -> None:
        vars(self).update(vars(drill))
        self._drill, self._check, self._real_host = drill, check, host
        self.name, self.observed = check.step, {}
        self.step = Step(name=check.step, title=STEPS[check.step].title, intents=check.intents)
        self.client = IronicClient(self.ironic, before_write=self.require_current)

    @cached_property
    def host(self) -> Host:
        return self._real_host if self.name == "preflight" else disguised_host(self._real_host, self._check)

    @property
    def snapshot(self) -> Json:
        real = snapshot_of(self._real_host)
        return real if self.name == "preflight" else disguised_snapshot(real, self._check.copy_uuid)

    @property
    def epoch(self) -> int:
        return drills.DRILL_EPOCH

    def require_current(self) -> None:
        self._drill.require_current()
        if not drills.unchanged(self._check).exists():
            raise Pending()

    def find_node(self) -> Node:
        if node := self.client.find_node(self._check.copy_uuid):
            return node
        raise OperationFailed(f"Someone deleted the drill's copy from {self.ironic}.", code="copy_missing")

    def saw(self, node: Node) -> Node:
        return node

    def remember(self, node: Node) -> None:
        """Store nothing, since a copy says nothing of the host's real node."""

    def send_once(
        self,
        node: Node,
        call: str,
        marker: Any,
        send: Callable[[], None],
        *,
        erases: bool | None = None,
        abort_in: Collection[str] = (),
        repeatable: bool = False,
        meanwhile: Node | None = None,
    ) -> None:
        """Keep the intent in the check. A drill sends only calls that are safe to repeat."""
        if erases or not repeatable:
            raise OperationFailed(f"A drill never sends '{call}'.", code=INTERNAL_ERROR)
        intent = self.step.intents.get(call)
        if intent and (intent["accepted"] or intent["marker"] != marker):
            return
        drills.save_check(self._check, intents={call: {"marker": marker, "accepted": False}})
        send()
        drills.save_check(self._check, intents={call: {"marker": marker, "accepted": True}})
        raise Pending()
