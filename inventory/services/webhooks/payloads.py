"""Which events a webhook is told of, and in what words."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Q

from inventory.models import Event, OperationState, Topic, WaitsFor
from inventory.policy.access import SYSTEM
from inventory.policy.actions import kinds_where

TEST = "webhook.test"
_FAILOVER_WORDS = {
    "queued": "was asked for",
    "waiting": "waits for a person",
    "succeeded": "has succeeded",
    "failed": "has failed",
    "cancelled": "was cancelled",
}
_FAILOVERS = kinds_where(lambda action: action.fails_over)
# Every event that `notice_of` needs to see.
OF_INTEREST = (
    Q(type__in=("operation.failed", "batch.failed"))
    | Q(type__in=[f"operation.{verb}" for verb in _FAILOVER_WORDS], data__kind__in=_FAILOVERS)
    | Q(object__in=("ironic", "management_cluster", "rollout"))
)
_PAGES = {
    "operation": "operations",
    "batch": "batches",
    "rollout": "rollouts",
    "ironic": "ironics",
    "management_cluster": "management-clusters",
}


@dataclass(frozen=True)
class Notice:
    type: str
    topics: tuple[Topic, ...]
    summary: str
    time: datetime
    object: str
    object_id: str
    # The object as the API showed it, which holds no secret.
    subject: dict[str, Any]

    def body(self) -> str:
        page = f"{_PAGES[self.object]}/{self.object_id}" if self.object in _PAGES else "webhooks"
        data = {"summary": self.summary, "url": f"{settings.PUBLIC_URL}/{page}/", self.object: self.subject}
        return json.dumps({"type": self.type, "timestamp": self.time, "data": data}, cls=DjangoJSONEncoder)


def notice_of(event: Event, down: set[str]) -> Notice | None:
    """Return the event's notice, if any.

    Call it for events in order: it updates `down`, so each outage and each pause of a rollout is told once.
    """
    if event.object == "operation":
        found = _of_operation(event)
    elif event.object == "batch":
        counts = event.data["counts"]
        summary = f"A batch of {event.data['kind']} has failed on {counts['failed']} of {sum(counts.values())} hosts."
        found = event.type, (Topic.FAILURES,), f"{summary} {event.data['note']}"
    elif event.object == "rollout":
        found = _of_rollout(event, down)
    else:
        found = _of_outage(event, down)
    if found is None:
        return None
    kind, topics, summary = found
    return Notice(kind, topics, summary.strip(), event.time, event.object, event.object_id, event.data)


_Found = tuple[str, tuple[Topic, ...], str] | None


def _of_operation(event: Event) -> _Found:
    operation, verb = event.data, event.type.removeprefix("operation.")
    error = operation["error"]
    # An event from an earlier release has no `cause`.
    cause = f"{error.get('cause') or ''} {error['detail']}".strip() if error else operation["note"]
    if operation["kind"] not in _FAILOVERS:
        return event.type, (Topic.FAILURES,), f"{operation['kind']} of {operation['subject_name']} has failed. {cause}"
    topics = (Topic.FAILOVERS, Topic.FAILURES) if verb == "failed" else (Topic.FAILOVERS,)
    summary = f"The failover of {operation['subject_name']} to {operation['target']} {_FAILOVER_WORDS[verb]}. {cause}"
    return f"failover.{verb}", topics, summary


def _of_rollout(event: Event, down: set[str]) -> _Found:
    """Tell of a rollout that has failed, or that Ironyard has paused. A wait for approval is no failure."""
    rollout, key = event.data, f"rollout/{event.object_id}"
    name = f"A rollout of {rollout['kind']}"
    if rollout["state"] != OperationState.WAITING or rollout["waits_for"] == WaitsFor.APPROVAL:
        down.discard(key)
    elif key not in down:
        down.add(key)
        if rollout["waits_for"] != WaitsFor.PAUSED or (event.actor == SYSTEM.name and event.type == "rollout.paused"):
            return "rollout.paused", (Topic.FAILURES,), f"{name} has paused. {rollout['note']}"
    if event.type != "rollout.failed":
        return None
    counts = rollout["counts"]
    summary = f"{name} has failed on {counts['failed']} of {sum(counts.values())} hosts. {rollout['note']}"
    return event.type, (Topic.FAILURES,), summary


def _of_outage(event: Event, down: set[str]) -> _Found:
    key, status = f"{event.object}/{event.object_id}", event.data["status"]
    name = f"{'Ironic' if event.object == 'ironic' else 'Management cluster'} {event.object_id}"
    if "name" in event.changes and (former := f"{event.object}/{event.changes['name']['before']}") in down:
        down.remove(former)
        down.add(key)
    problem, refusing = event.data.get("access_problem"), f"{key}/access"
    if problem and refusing not in down:
        down.add(refusing)
        summary = f"{name} is alive, and Ironyard cannot use it. {event.data['status_detail']}"
        return "ironic.access_problem", (Topic.OUTAGES,), summary
    if refusing in down and (status == "up" or event.type.endswith(".deleted")):
        # Its return is announced like that of an Ironic that was down.
        down.remove(refusing)
        down.add(key)
    if event.type.endswith(".deleted"):
        down.discard(key)
    elif event.type == "ironic.emptied":
        return "ironic.lost_database", (Topic.OUTAGES,), f"{name} has lost its database. Recover it."
    elif status == "down" and key not in down:
        down.add(key)
        return f"{event.object}.down", (Topic.OUTAGES,), f"{name} is down. {event.data['status_detail']}"
    elif status == "up" and key in down:
        down.remove(key)
        return f"{event.object}.up", (Topic.OUTAGES,), f"{name} is back."
    return None
