"""What all signed-in pages share."""

from functools import cached_property
from typing import Any, cast

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views import View

from console.fleet.freshness import seconds_until_stale
from console.fleet.inbox import in_inbox
from inventory.access import Actor
from inventory.events import kept_range
from inventory.pause import is_paused


class Page(View):
    template: str
    # The entry of the navigation that the page is under.
    section = ""

    @cached_property
    def actor(self) -> Actor:
        return Actor.for_user(cast(User, self.request.user))

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self.show()

    def content(self) -> dict[str, Any]:
        return {}

    def show(self, status: int = 200, **given: Any) -> HttpResponse:
        # The cursor is read before the content, so whatever the content lacks comes over the websocket.
        _, since = kept_range()
        frame = {"since": since, "actor": self.actor, "section": self.section, "temporal_ui": settings.TEMPORAL_UI_URL}
        frame |= {"fresh_for": seconds_until_stale(), "inbox_count": in_inbox(self.actor).count()}
        frame["paused"] = is_paused()
        return render(self.request, self.template, frame | self.content() | given, status=status)
