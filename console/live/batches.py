"""A run of events, read once and encoded once, however many clients it is sent to."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from inventory.access import Actor
from inventory.events import may_see
from inventory.models import Event
from inventory.schemas.events import EventSchema

MAX_EVENTS = 200
HEARTBEAT = '{"events":[]}'
RESET = '{"reset":true}'


@dataclass(frozen=True)
class Batch:
    # Each event, with no more than says who may see it, and its JSON. Never empty.
    entries: list[tuple[Event, str]]
    first: int
    last: int

    @cached_property
    def whole_frame(self) -> str:
        return _frame([text for _, text in self.entries])

    @cached_property
    def changes_access(self) -> bool:
        return any(event.object in ("user", "token") for event, _ in self.entries)

    def frame_for(self, actor: Actor, after: int) -> str | None:
        shown = [text for event, text in self.entries if (event.seq or 0) > after and may_see(actor, event)]
        if len(shown) == len(self.entries):
            return self.whole_frame
        return _frame(shown) if shown else None


def read_batch(after: int) -> Batch | None:
    events = list(Event.objects.filter(seq__gt=after).order_by("seq")[:MAX_EVENTS])
    if not events:
        return None
    shown: Any = EventSchema(events, many=True).data
    entries = [
        (Event(seq=event.seq, object=event.object, site_id=event.site_id), json.dumps(form, separators=(",", ":")))
        for event, form in zip(events, shown, strict=True)
    ]
    return Batch(entries, shown[0]["seq"], shown[-1]["seq"])


def _frame(encoded: list[str]) -> str:
    return f'{{"events":[{",".join(encoded)}]}}'
