"""Requests each desired operation of a resource once. The operation and its intent are committed together."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from inventory.base.reasons import with_reason
from inventory.metal3.resource import RETRY
from inventory.models import Host, Operation, OperationState, Resource
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.kinds import Action
from inventory.services.operations.operation_requests import request_operation

# After these, nobody knows what the machine has done.
NEVER_REPEATED = ("interrupted", "superseded", "outcome_unknown")
FIRST_BACKOFF = timedelta(minutes=1)
MOST_DOUBLINGS = 9


@dataclass(frozen=True)
class DesiredOperation:
    """An operation that a resource calls for. When `cause` changes, it counts as a new request."""

    slot: str
    kind: str
    cause: Any = field(default=None, repr=False)
    # A function, where making them has an effect.
    params: dict[str, Any] | Callable[[], dict[str, Any]] = field(default_factory=dict, repr=False)
    # Doing it twice does no harm, so a failure is tried again after a while.
    harmless: bool = False

    @property
    def action(self) -> Action:
        return ACTIONS[self.kind]

    @property
    def how_to_retry(self) -> str:
        consents = isinstance(self.params, dict) and self.params.get("erase") is True
        warning = ", which erases disks," if self.action.erases({"erases": consents}) else ""
        return f"To ask for {self.kind} again{warning or ','} annotate the resource with {RETRY}."

    @property
    def token(self) -> str:
        """Return a digest of the cause. It uses no secret key, whose rotation would repeat every failed request."""
        return hashlib.sha256(json.dumps(self.cause, sort_keys=True).encode()).hexdigest()[:32]


class Intents:
    """A link's record of what it has requested. The caller locks the link and its host, and saves the link."""

    def __init__(self, actor: Actor, link: Resource) -> None:
        self._actor, self._link = actor, link
        # Seconds until a failed request is due again.
        self.due_in: float | None = None

    def operation(self, slot: str) -> Operation | None:
        operation_id = self._link.intents.get(slot, {}).get("operation")
        return Operation.objects.filter(pk=operation_id).first() if operation_id else None

    def slot_of(self, operation: Operation) -> str | None:
        return next((s for s, intent in self._link.intents.items() if intent["operation"] == str(operation.pk)), None)

    def has(self, desired: DesiredOperation) -> bool:
        return self._link.intents.get(desired.slot, {}).get("token") == desired.token

    def forget(self, *slots: str) -> None:
        for slot in slots:
            self._link.intents.pop(slot, None)

    def take_as_done(self, desired: DesiredOperation) -> None:
        self._link.intents[desired.slot] = {"token": desired.token, "operation": None, "failures": 0}

    def take_as_due(self, slot: str) -> None:
        """Have the slot's operation requested when it is next desired, even on a host that has failed."""
        self._link.intents[slot] = {"token": "", "operation": None, "failures": 0}

    def failures(self, slot: str) -> int:
        return self._link.intents.get(slot, {}).get("failures", 0)

    def ensure_requested(self, desired: DesiredOperation, host: Host) -> str:
        """Request the operation for the idle host, unless that was done. Return why it stays unmet, or ""."""
        if not self.has(desired):
            return self._ask(desired, host, failures=0)
        operation, failures = self.operation(desired.slot), self.failures(desired.slot)
        if operation is None or operation.state == OperationState.SUCCEEDED:
            if desired.harmless:
                return self._ask(desired, host, failures=0)
            cause = f"The host is {host.state}, and its {desired.kind} is not repeated unasked. {host.error_detail}"
            return f"{cause.strip()} {desired.how_to_retry}"
        if operation.error_code == "expired":
            # Nothing was sent, and the resource still wants it.
            return self._ask(desired, host, failures)
        if (
            not desired.harmless
            or operation.error_code in NEVER_REPEATED
            or operation.state == OperationState.CANCELLED
        ):
            return f"{operation.error_detail} {desired.how_to_retry}"
        due = (operation.finished_at or timezone.now()) + FIRST_BACKOFF * 2 ** min(failures, MOST_DOUBLINGS)
        if (wait := (due - timezone.now()).total_seconds()) <= 0:
            return self._ask(desired, host, failures + 1)
        self.due_in = wait
        return operation.error_detail

    @transaction.atomic
    def _ask(self, desired: DesiredOperation, host: Host, failures: int) -> str:
        link = self._link
        request = {
            "kind": desired.kind,
            "host": str(host.pk),
            "params": desired.params() if callable(desired.params) else desired.params,
        }
        again = f", again after {failures} failed" if failures else ""
        with with_reason(f"The BareMetalHost {link.namespace}/{link.name} calls for it ({desired.slot}{again})."):
            operation = request_operation(self._actor, request, key=f"{link.uid}/{link.pk}/{link.asked}")
        link.asked += 1
        link.intents[desired.slot] = {"token": desired.token, "operation": str(operation.pk), "failures": failures}
        link.intents[desired.slot]["generation"] = link.seen.generation
        return ""
