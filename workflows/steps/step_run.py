"""What a step works with: its rows, its Ironic, and the means to send a call at most once.

A step is a function that reads, acts, and either returns a line for the operator or raises `Pending` to be called
again when its node has changed.
"""

import time
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, TypeVar

from django.utils import timezone

from inventory.base.encryption import redact
from inventory.base.errors import OperationFailed, OperationOver
from inventory.models import Host, Ironic
from inventory.nodes import node_states
from inventory.nodes.node_fields import Node, observed_fields
from inventory.policy.actions import erases_disks
from inventory.policy.steps import STEPS, base_name
from inventory.services.hosts.snapshots import snapshot_of
from inventory.services.operations import progress
from inventory.services.operations.operation_queries import read_operation, step_of
from workflows.ironic.client import IronicClient, Json, changes
from workflows.ironic.copy_takeover import complete_if_copy
from workflows.ironic.errors import IronicError, ServerError, Unavailable, conductor_stopped
from workflows.ironic.node_settings import push_settings, require_ours
from workflows.steps.attempt import Attempt

MAX_QUOTE_LENGTH = 1500
# Ironic does these within a second or so, in one state.
_PASSING = {"manage": "verifying", "adopt": "adopting"}

T = TypeVar("T")


class Pending(Exception):
    """The step has to wait: until `node` changes, or for `seconds` if there is none."""

    def __init__(
        self,
        detail: str | None = None,
        node: Node | None = None,
        seconds: float | None = None,
        *,
        for_its_end: bool = False,
    ) -> None:
        self.detail, self.node, self.seconds = detail, node, seconds
        # Only the end of Ironic's work on the node matters, and not each state on the way.
        self.for_its_end = for_its_end


class NeedsPerson(Exception):
    """The operation waits until someone confirms it. The text tells them what they confirm."""


def provision_marker(node: Node) -> list[str]:
    """Return the values of the node that every provisioning verb changes."""
    return [node["provision_state"], node["provision_updated_at"]]


class StepRun:
    def __init__(self, attempt: Attempt) -> None:
        self.id, self.name, self._attempt = attempt.operation_id, attempt.name, attempt
        self.timings = attempt.timings
        self.polled_at = timezone.now()
        left = attempt.take_just_read()
        self.operation = left.operation if left else read_operation(self.id)
        self._passed_node = left.node if left else None
        self._node_for_next: Node | None = None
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
        """Return the Ironic that this step talks to."""
        ironic = (STEPS[self.name].on_target and self.operation.target) or self.operation.ironic
        if ironic is None:
            raise OperationOver("Its Ironic was removed.")
        return ironic

    @property
    def epoch(self) -> int:
        """Return the epoch of the node that this step works on."""
        return (STEPS[self.name].on_target and self.operation.new_epoch) or self.host.epoch

    @property
    def snapshot(self) -> Json:
        """Return our record of the host's node, from which a copy is built."""
        return snapshot_of(self.host)

    @cached_property
    def client(self) -> IronicClient:
        return IronicClient(self.ironic, before_write=self.require_current)

    def finish(self, detail: str) -> None:
        then = next(iter(self._attempt.names[1:]), None)
        begun = progress.finish_step(self.id, self.name, detail, self.observed, self.latest, self.note, then)
        self._attempt.go_on(begun, self._node_for_next)

    def pass_on(self, node: Node) -> None:
        """Leave the node, which this step has just read, for the next step of the activity."""
        self._node_for_next = node

    def once(self, name: str, begin: Callable[[], T]) -> T:
        """Call `begin` on this attempt's first poll of the step, and return the same result on later polls."""
        if name not in self._attempt.begun:
            self._attempt.begun[name] = begin()
        return self._attempt.begun[name]

    def begin_again(self, name: str) -> None:
        """Drop what `once` has kept under this name."""
        del self._attempt.begun[name]

    def require_confirmation(self, question: str) -> str:
        """Return the name of whoever confirmed this step, or make the operation wait for someone to do so.

        A step holds one confirmation, so each question needs a step of its own.
        """
        if not self.step.confirmed_by:
            raise NeedsPerson(question)
        return self.step.confirmed_by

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

    def node_just_read(self) -> Node:
        """Return the node that the step before has passed on, or else read it.

        This is only for a move's new node, which is in maintenance and which nothing else acts on.
        """
        node, self._passed_node = self._passed_node, None
        if node is None:
            return self.node()
        require_ours(node, self.host, self.epoch)
        return self.saw(node)

    def saw(self, node: Node) -> Node:
        if self.epoch == self.host.epoch:
            self.observed |= observed_fields(node)
            if self.host.conductor is not None:
                # A change of conductor is left to the observer, which records it as such.
                self.observed.pop("conductor", None)
            self.latest = node
        return node

    def patch(self, node: Node, wanted: Json) -> Node:
        return self.saw(self.client.patch_node(node, changes(node, wanted)))

    def push_settings(self, node: Node, *, end_maintenance: bool = False) -> Node:
        node = complete_if_copy(self.client, self.host, node)
        return self.saw(push_settings(self.client, self.host, node, end_maintenance=end_maintenance))

    def remember(self, node: Node) -> None:
        """Store the node with its ports, port groups and allocation."""
        parts = self.client.parts_of(node)
        progress.update_snapshot(self.id, self.name, parts)
        self.latest = None

    def require_settled(self, node: Node) -> None:
        if node["provision_state"] not in node_states.SETTLED:
            raise Pending(f"The node is in {node['provision_state']}.", node, for_its_end=True)
        if node.get("reservation"):
            raise Pending()

    def sent(self, *calls: str) -> str | None:
        """Return the first of these calls that this step has sent, or may have, or None."""
        return next((call for call in calls if call in self.step.intents), None)

    def wait_while_call_may_act(self, node: Node, intent: Json) -> None:
        """Wait while Ironic may still be at work on an unanswered call, of which the node shows no sign.

        Ironic holds the node's reservation for that work, but the call may not have reached a conductor yet.
        """
        age = self.polled_at.timestamp() - intent["at"]
        if node.get("reservation") or (not intent.get("broke") and age < self.timings.call_in_flight):
            raise Pending("Ironic's answer was lost, and it may still act on the call.", seconds=1)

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
        """Return once Ironic is known to have taken the call. `marker` is a value of the node that the call changes.

        `meanwhile` is what the node looks like while Ironic works on the call, if that is known.
        The call erases if its plan does, unless `erases` says otherwise. A rollback aborts its work while the node is
        in one of the states `abort_in`, and otherwise waits for its end.
        """
        erases = erases_disks(self.operation) if erases is None else erases
        intent = self.step.intents.get(call)
        if intent and (intent["accepted"] or intent["marker"] != marker):
            return
        if intent and not repeatable:
            unanswered_since = self._attempt.unanswered.setdefault(call, time.monotonic())
            if time.monotonic() - unanswered_since < self.timings.unanswered_call:
                raise Pending("Ironic's answer was lost. Checking for signs that it acted.")
            self.wait_while_call_may_act(node, intent)
            if intent.get("broke"):
                progress.settle_intent(self.id, self.name, call, accepted=False)
                del self.step.intents[call]
                raise Unavailable(self.step.error, may_have_acted=False)
            raise OperationFailed(
                f"It is not known whether {self.ironic} acted on '{call}'. {self.step.error} The node shows no sign of "
                "it, and it was not sent again, since it may yet arrive. Check the machine, then retry.",
                code="outcome_unknown",
            )
        if intent:
            progress.settle_intent(self.id, self.name, call, accepted=False)
        if not (intents := progress.commit_intent(self.id, self.name, call, marker, erases=erases, abort_in=abort_in)):
            raise Pending()
        self.step.intents = intents
        try:
            send()
        except (IronicError, OperationOver) as error:
            if not getattr(error, "may_have_acted", False):
                progress.settle_intent(self.id, self.name, call, accepted=False)
                del self.step.intents[call]
            elif isinstance(error, ServerError):
                progress.note_broken_call(self.id, self.name, call)
            raise
        progress.settle_intent(self.id, self.name, call, accepted=True)
        raise Pending(node=meanwhile)

    def transition(
        self,
        node: Node,
        verb: str,
        goal: str,
        *,
        erases: bool | None = None,
        abortable: bool = True,
        repeatable: bool = False,
        **options: Any,
    ) -> None:
        """Return when the verb has taken the node to `goal`."""
        erases = erases_disks(self.operation) if erases is None else erases
        self.send_once(
            node,
            verb,
            provision_marker(node),
            lambda: self.client.set_provision_state(node, verb, repeatable=repeatable, **options),
            erases=erases,
            abort_in=node_states.waiting_states(verb) if abortable else (),
            repeatable=repeatable,
            meanwhile={"uuid": node["uuid"], "provision_state": _PASSING[verb]} if verb in _PASSING else None,
        )
        self.require_settled(node)
        # A rebuild that Ironic could not start leaves the node in its goal too.
        never_started = self.step.intents[verb]["marker"][0] == goal and not self.step.intents[verb]["accepted"]
        if node["provision_state"] != goal or (never_started and node.get("last_error")):
            words, advice = self.quote_ironic(node), "Fix the cause, then retry."
            if conductor_stopped(words):
                disks = "The disks may be partly written or erased. " if erases else ""
                advice = f"{disks}Ironic does not resume such work. Retry, and a live conductor starts it afresh."
            raise OperationFailed(
                f"{words} The node is in {node['provision_state']}. {advice}", code=f"{base_name(self.name)}_failed"
            )

    def quote_ironic(self, node: Node) -> str:
        running_for = timezone.now() - (self.step.started_at or self.operation.created_at)
        words = redact(self.client.last_error(node, within=running_for), self.secrets())[:MAX_QUOTE_LENGTH]
        if conductor_stopped(words):
            return f'The conductor that was working on the node stopped. {self.ironic} said: "{words}"'
        return f'{self.ironic} said: "{words}"' if words else f"{self.ironic} gave no cause; see its conductor's log."

    @property
    def secret_params(self) -> dict[str, Any]:
        """Return the params that `params` shows masked."""
        return self.operation.secret_params.get("params", {})

    def secrets(self) -> list[str]:
        values = [*self.secret_params.values(), self.operation.user_data]
        return [self.host.bmc_password, *(value for value in values if isinstance(value, str))]
