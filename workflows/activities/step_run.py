"""What a step works with: its rows, its Ironic, and the means to send a call at most once.

A step is a function that looks, acts, and either returns a line for the operator or raises `Pending` to be called
again when its node has changed.
"""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.utils import timezone

from inventory import node_states
from inventory.actions import ACTIONS
from inventory.encryption import redact
from inventory.errors import OperationFailed, OperationOver
from inventory.models import Host, Ironic
from inventory.nodes import Node, observed_fields
from inventory.services import progress
from inventory.services.operation_rows import step_of
from inventory.services.snapshots import store_snapshot
from inventory.steps import STEPS
from workflows.activities.attempt import Attempt
from workflows.ironic.client import IronicClient, Json, changes
from workflows.ironic.errors import Broke, IronicError, Unavailable
from workflows.ironic.node_settings import push_settings, require_ours

# How long a call whose answer was lost may take to show on the node, once Ironic answers again.
UNANSWERED_CALL_SECONDS = 10
MAX_QUOTE_LENGTH = 1500
# Ironic does these within a second or so, in one state.
_PASSING = {"manage": "verifying", "adopt": "adopting"}


class Pending(Exception):
    """The step has to wait: until `node` changes, or for `seconds` if there is none."""

    def __init__(
        self, detail: str | None = None, node: Node | None = None, seconds: float = 0.2, *, for_its_end: bool = False
    ) -> None:
        self.detail, self.node, self.seconds = detail, node, seconds
        # Only the end of Ironic's work on the node matters, and not each state on the way.
        self.for_its_end = for_its_end


class NeedsPerson(Exception):
    """The operation waits until someone confirms it. The text tells them what they confirm."""


class StepRun:
    def __init__(self, attempt: Attempt) -> None:
        self.id, self.name, self._attempt = attempt.operation_id, attempt.name, attempt
        self.looked_at = timezone.now()
        self.operation, self._readings = attempt.what_is_known()
        self.step = step_of(self.operation, self.name)
        self.params: dict[str, Any] = self.operation.params
        # Written to the host when the step succeeds.
        self.observed: dict[str, Any] = {}
        self.note = ""
        # The owner's node as last read or written, for our snapshot of it.
        self.latest: Node | None = None

    @property
    def host(self) -> Host:
        if self.operation.host is None:
            raise OperationOver("The host was forgotten.")
        return self.operation.host

    @property
    def ironic(self) -> Ironic:
        """The one that this step talks to."""
        ironic = (STEPS[self.name].on_target and self.operation.target) or self.operation.ironic
        if ironic is None:
            raise OperationOver("Its Ironic was removed.")
        return ironic

    @property
    def epoch(self) -> int:
        """Of the node that this step works on."""
        return (STEPS[self.name].on_target and self.operation.new_epoch) or self.host.epoch

    @cached_property
    def client(self) -> IronicClient:
        # Whatever may power or erase a machine asks Ironic each time.
        readings = None if ACTIONS[self.operation.kind].changes_power else self._readings
        return IronicClient(self.ironic, before_write=self.require_current, readings=readings)

    def finish(self, detail: str) -> None:
        then = next(iter(self._attempt.names[1:]), None)
        begun = progress.finish_step(self.id, self.name, detail, self.observed, self.latest, self.note, then)
        self._attempt.go_on(begun, self._readings)

    def require_current(self) -> None:
        progress.require_still_current(self.step)

    def find_node(self) -> Node:
        node = self.client.find_node(str(self.host.node_uuid))
        if node is None:
            raise OperationFailed(
                f"The node of {self.host} is gone from {self.ironic}. Recover that Ironic, or forget the host.",
                code="node_missing",
            )
        return node

    def node(self) -> Node:
        node = self.find_node()
        require_ours(node, self.host, self.epoch)
        return self.saw(node)

    def saw(self, node: Node) -> Node:
        if self.epoch == self.host.epoch:
            self.observed |= observed_fields(node)
            self.latest = node
        return node

    def patch(self, node: Node, wanted: Json) -> Node:
        return self.saw(self.client.patch_node(node, changes(node, wanted)))

    def push_settings(self, node: Node, *, end_maintenance: bool = False) -> Node:
        return self.saw(push_settings(self.client, self.host, node, end_maintenance=end_maintenance))

    def remember(self, node: Node) -> None:
        """Store the node with its ports, port groups and allocation."""
        parts = self.client.parts_of(node)
        progress.update_host(self.id, self.name, lambda host: store_snapshot(host, parts))
        self.latest = None

    def require_settled(self, node: Node) -> None:
        if node["provision_state"] not in node_states.SETTLED:
            raise Pending(f"The node is in {node['provision_state']}.", node, for_its_end=True)
        if node.get("reservation"):
            raise Pending()

    def sent(self, *calls: str) -> str | None:
        """Which of these calls this step has sent, or may have."""
        return next((call for call in calls if call in self.step.intents), None)

    def send_once(
        self,
        call: str,
        marker: Any,
        send: Callable[[], None],
        *,
        erases: bool = False,
        repeatable: bool = False,
        meanwhile: Node | None = None,
    ) -> None:
        """Return once Ironic is known to have taken the call. `marker` is a value of the node that the call changes.

        `meanwhile` is what the node looks like while Ironic works on the call, if that is known.
        """
        intent = self.step.intents.get(call)
        if intent and (intent["accepted"] or intent["marker"] != marker):
            return
        if intent and not repeatable:
            if time.monotonic() - self._attempt.unanswered.setdefault(call, time.monotonic()) < UNANSWERED_CALL_SECONDS:
                raise Pending("Ironic's answer was lost. Looking for signs that it acted.")
            if intent.get("broke"):
                progress.settle_intent(self.id, self.name, call, accepted=False)
                del self.step.intents[call]
                raise Unavailable(self.step.error, may_have_acted=False)
            raise OperationFailed(
                f"It is not known whether {self.ironic} acted on '{call}'. {self.step.error} The node shows no sign of "
                "it, and it was not sent again, since it may yet arrive. Look at the machine, then retry.",
                code="outcome_unknown",
            )
        if intent:
            progress.settle_intent(self.id, self.name, call, accepted=False)
        if not (intents := progress.commit_intent(self.id, self.name, call, marker, erases=erases)):
            raise Pending()
        self.step.intents = intents
        try:
            send()
        except (IronicError, OperationOver) as error:
            if not getattr(error, "may_have_acted", False):
                progress.settle_intent(self.id, self.name, call, accepted=False)
                del self.step.intents[call]
            elif isinstance(error, Broke):
                progress.note_broken_call(self.id, self.name, call)
            raise
        progress.settle_intent(self.id, self.name, call, accepted=True)
        raise Pending(node=meanwhile)

    def transition(
        self, node: Node, verb: str, goal: str, *, erases: bool = False, repeatable: bool = False, **options: Any
    ) -> None:
        """Return when the verb has taken the node to `goal`."""
        marker = [node["provision_state"], node["provision_updated_at"]]
        self.send_once(
            verb,
            marker,
            lambda: self.client.set_provision_state(node, verb, **options),
            erases=erases,
            repeatable=repeatable,
            meanwhile={"uuid": node["uuid"], "provision_state": _PASSING[verb]} if verb in _PASSING else None,
        )
        self.require_settled(node)
        # A rebuild that Ironic could not start leaves the node in its goal too.
        never_started = self.step.intents[verb]["marker"][0] == goal and not self.step.intents[verb]["accepted"]
        if node["provision_state"] != goal or (never_started and node.get("last_error")):
            raise OperationFailed(
                f"{self.ironics_words(node)} The node is in {node['provision_state']}. Mend the cause, then retry.",
                code=f"{self.name}_failed",
            )

    def ironics_words(self, node: Node) -> str:
        words = redact(self.client.last_error(node), self.secrets())[:MAX_QUOTE_LENGTH]
        return f'{self.ironic} said: "{words}"' if words else f"{self.ironic} gave no cause; see its conductor's log."

    def secrets(self) -> list[str]:
        user_data = self.operation.secret_params.get("params", {}).get("user_data")
        return [self.host.bmc_password, *([user_data] if isinstance(user_data, str) else [])]
