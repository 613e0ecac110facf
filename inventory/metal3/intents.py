"""Turning each wish of a resource into one operation. The operation and the note of it are committed together."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from inventory.access import Actor
from inventory.actions import ACTIONS
from inventory.metal3.resource import RETRY
from inventory.models import Host, Operation, OperationState, Resource
from inventory.reasons import because
from inventory.services.operations import request_operation

# After these, nobody knows what the machine has done.
NEVER_REPEATED = ("interrupted", "superseded", "outcome_unknown")
FIRST_BACKOFF = timedelta(minutes=1)
MOST_DOUBLINGS = 9


@dataclass(frozen=True)
class Wish:
    """`cause` is whatever makes it a new wish when it changes."""

    slot: str
    kind: str
    cause: Any = field(default=None, repr=False)
    # A function, where making them has an effect.
    params: dict[str, Any] | Callable[[], dict[str, Any]] = field(default_factory=dict, repr=False)
    # Doing it twice does no harm, so a failure is tried again after a while.
    harmless: bool = False

    @property
    def how_to_retry(self) -> str:
        warning = ", which erases disks," if ACTIONS[self.kind].erases_disks else ""
        return f"To ask for {self.kind} again{warning or ','} annotate the resource with {RETRY}."

    @property
    def token(self) -> str:
        """It depends on no key, or rotating that would make every failed wish a new one."""
        return hashlib.sha256(json.dumps(self.cause, sort_keys=True).encode()).hexdigest()[:32]


class Intents:
    """The caller holds the locks of the resource and its host, and saves the resource."""

    def __init__(self, actor: Actor, link: Resource) -> None:
        self._actor, self._link = actor, link
        # Seconds until a failed wish is due again.
        self.due_in: float | None = None

    def operation(self, slot: str) -> Operation | None:
        operation_id = self._link.intents.get(slot, {}).get("operation")
        return Operation.objects.filter(pk=operation_id).first() if operation_id else None

    def slot_of(self, operation: Operation) -> str | None:
        return next((s for s, intent in self._link.intents.items() if intent["operation"] == str(operation.pk)), None)

    def has(self, wish: Wish) -> bool:
        return self._link.intents.get(wish.slot, {}).get("token") == wish.token

    def forget(self, *slots: str) -> None:
        for slot in slots:
            self._link.intents.pop(slot, None)

    def take_as_done(self, wish: Wish) -> None:
        self._link.intents[wish.slot] = {"token": wish.token, "operation": None, "failures": 0}

    def failures(self, slot: str) -> int:
        return self._link.intents.get(slot, {}).get("failures", 0)

    def pursue(self, wish: Wish, host: Host) -> str:
        """Ask for it of the idle host, unless that was done. Returns why it stands unmet, or nothing."""
        if not self.has(wish):
            return self._ask(wish, host, failures=0)
        operation, failures = self.operation(wish.slot), self.failures(wish.slot)
        if operation is None or operation.state == OperationState.SUCCEEDED:
            if wish.harmless:
                return self._ask(wish, host, failures=0)
            cause = f"The host is {host.state}, and its {wish.kind} is not repeated unasked. {host.error_detail}"
            return f"{cause.strip()} {wish.how_to_retry}"
        if operation.error_code == "expired":
            # Nothing was sent, and the resource still wants it.
            return self._ask(wish, host, failures)
        if not wish.harmless or operation.error_code in NEVER_REPEATED or operation.state == OperationState.CANCELLED:
            return f"{operation.error_detail} {wish.how_to_retry}"
        due = (operation.finished_at or timezone.now()) + FIRST_BACKOFF * 2 ** min(failures, MOST_DOUBLINGS)
        if (wait := (due - timezone.now()).total_seconds()) <= 0:
            return self._ask(wish, host, failures + 1)
        self.due_in = wait
        return operation.error_detail

    @transaction.atomic
    def _ask(self, wish: Wish, host: Host, failures: int) -> str:
        link = self._link
        request = {
            "kind": wish.kind,
            "host": str(host.pk),
            "params": wish.params() if callable(wish.params) else wish.params,
        }
        again = f", again after {failures} failed" if failures else ""
        with because(f"The BareMetalHost {link.namespace}/{link.name} calls for it ({wish.slot}{again})."):
            operation = request_operation(self._actor, request, key=f"{link.uid}/{link.pk}/{link.asked}")
        link.asked += 1
        link.intents[wish.slot] = {"token": wish.token, "operation": str(operation.pk), "failures": failures}
        link.intents[wish.slot]["generation"] = link.seen.get("generation")
        return ""
