"""Every page for signed-in users extends this base view."""

from functools import cached_property
from typing import Any, cast

from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views import View

from console.queries.freshness import seconds_until_stale
from console.queries.inbox import in_inbox
from inventory.events import cursor_without_waiting
from inventory.models import Role
from inventory.policy.access import Actor
from inventory.policy.restore_pause import is_paused


class Page(View):
    template: str
    # The entry of the navigation that the page is under.
    section = ""
    # Its form is validated only for a user who has this role in some site. The service then checks which.
    least_role: Role | None = Role.OPERATOR

    @cached_property
    def actor(self) -> Actor:
        return Actor.for_user(cast(User, self.request.user))

    @property
    def may_submit(self) -> bool:
        return self.least_role is None or self.actor.may_anywhere(self.least_role)

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self.show()

    def content(self) -> dict[str, Any]:
        return {}

    def show(self, status: int = 200, **given: Any) -> HttpResponse:
        # The cursor is read before the content, so whatever the content lacks comes over the websocket.
        since = cursor_without_waiting()
        frame = {"since": since, "actor": self.actor, "section": self.section, "temporal_ui": settings.TEMPORAL_UI_URL}
        frame |= {"fresh_for": seconds_until_stale(), "inbox_count": in_inbox(self.actor).count()}
        frame["paused"] = is_paused()
        return render(self.request, self.template, frame | self.content() | given, status=status)
