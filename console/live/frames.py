"""Consecutive events are read once and encoded once, however many clients they are sent to."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from inventory.events import may_see
from inventory.models import Event
from inventory.policy.access import HIDDEN, Actor
from inventory.serializers.events import EventSerializer

MAX_EVENTS = 200
KEPT_FRAMES = 16
HEARTBEAT = '{"events":[]}'
_FAILED_SIGN_IN = "user.sign_in_failed"
RESET = '{"reset":true}'

_schema = EventSerializer()


@dataclass(frozen=True)
class Batch:
    # Each event, with no more than says who may see it, and its JSON. Never empty.
    entries: list[tuple[Event, str]]
    first: int
    last: int
    # Most clients have the same rights and the same cursor, and so get the same frame.
    _frames: dict[object, str | None] = field(default_factory=dict)

    @cached_property
    def whole_frame(self) -> str:
        return _frame([text for _, text in self.entries])

    @cached_property
    def changes_access(self) -> bool:
        # Anyone can cause failed sign-ins, and must not make every socket ask the database.
        return any(event.object in ("user", "token") and event.type != _FAILED_SIGN_IN for event, _ in self.entries)

    def frame_for(self, actor: Actor, after: int) -> str | None:
        if (key := (actor.grants, after)) not in self._frames:
            if len(self._frames) >= KEPT_FRAMES:
                self._frames.clear()
            self._frames[key] = self._frame_for(actor, after)
        return self._frames[key]

    def _frame_for(self, actor: Actor, after: int) -> str | None:
        shown = [(event, text) for event, text in self.entries if (event.seq or 0) > after and may_see(actor, event)]
        if not all(actor.sees_all(event.site_ids) for event, _ in shown):
            return _frame([text if actor.sees_all(event.site_ids) else _without_cluster(text) for event, text in shown])
        if len(shown) == len(self.entries):
            return self.whole_frame
        return _frame([text for _, text in shown]) if shown else None


def read_batch(after: int) -> Batch | None:
    events = list(Event.objects.filter(seq__gt=after).order_by("seq")[:MAX_EVENTS])
    if not events:
        return None
    shown = [_schema.to_representation(event) for event in events]
    entries = [(_label_of(event), _encoded(form)) for event, form in zip(events, shown, strict=True)]
    return Batch(entries, shown[0]["seq"], shown[-1]["seq"])


def _label_of(event: Event) -> Event:
    return Event(seq=event.seq, type=event.type, object=event.object, site_id=event.site_id, site_ids=event.site_ids)


def _encoded(form: dict[str, Any]) -> str:
    return json.dumps(form, separators=(",", ":"))


def _without_cluster(encoded: str) -> str:
    form = json.loads(encoded)
    return _encoded(form | {"data": form["data"] | {"cluster": HIDDEN}})


def _frame(encoded: list[str]) -> str:
    return f'{{"events":[{",".join(encoded)}]}}'
