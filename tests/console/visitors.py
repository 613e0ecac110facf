"""Every route, and a visitor of each role to try it with."""

import json
import re
from dataclasses import dataclass
from typing import NamedTuple

from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from inventory import events
from inventory.models import Event
from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from tests.console.access_cases import OTHER_SITE, SITE, Need, world
from tests.support.builders import fleet

# For each need: who just has it, and who just lacks it.
TRIED = {
    Need.NOTHING: (["anonymous"], []),
    Need.SIGNED_IN: (["no-grant", "other-site"], []),
    Need.ANY_ROLE: (["other-site"], ["no-grant"]),
    Need.VIEWER: (["viewer"], ["no-grant", "other-site"]),
    Need.OPERATOR: (["operator"], ["other-site", "viewer-of-all"]),
    Need.ADMIN: (["admin"], ["other-site", "operator-of-all"]),
    Need.VIEWER_OF_ALL: (["viewer-of-all"], ["no-grant", "admin"]),
    Need.ADMIN_OF_ALL: (["admin-of-all"], ["admin", "operator-of-all"]),
}
GRANTS = {
    "no-grant": [],
    "other-site": [{"role": "admin", "site": OTHER_SITE}],
    **{role: [{"role": role, "site": SITE}] for role in ("viewer", "operator", "admin")},
    **{f"{role}-of-all": [{"role": role, "site": None}] for role in ("viewer", "operator", "admin")},
}


class Route(NamedTuple):
    name: str
    path: str
    methods: list[str]


def routes(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        path = prefix + str(entry.pattern).lstrip("^")
        if isinstance(entry, URLResolver):
            yield from routes(entry.url_patterns, path)
            continue
        view = getattr(entry.callback, "actions", None) or dir(getattr(entry.callback, "view_class", None))
        # Django's form views take a PUT as a POST. A function does not tell its methods.
        methods = [method.upper() for method in ("get", "post", "patch", "delete") if method in view]
        yield Route(entry.name or path, path, methods)


def need_of(case, method):
    return case.read if method == "GET" else case.delete if method == "DELETE" and case.delete else case.write


@dataclass
class Answer:
    status: int
    text: str
    location: str
    changed: bool


class Visitors:
    """Each request is rolled back, so all meet the same world."""

    def __init__(self):
        fleet.make_site(SITE), fleet.make_site(OTHER_SITE)
        self.client, self.sessions, self.tokens = Client(raise_request_exception=False), {}, {}
        users = {name: user_accounts.create_user(SYSTEM, {"username": name, "grants": GRANTS[name]}) for name in GRANTS}
        for name, user in users.items():
            self.client.cookies.clear()
            self.client.force_login(user)
            self.sessions[name] = self.client.cookies["sessionid"].value
        token = {"user": "admin-of-all", "name": "watcher", "read_only": True}
        self.tokens["read-only"] = user_accounts.create_token(SYSTEM, token)[1]
        self.world = world(users["admin-of-all"])
        events.number_events()

    def filled(self, text):
        return re.sub(r"\{(\w+)\}", lambda word: self.world.get(word[1], word[0]), text)

    def address(self, route, case):
        values = iter(self.filled(case.at).split())
        path = re.sub(r"<[\w:]+>", lambda _: next(values, "give-its-case-an-at"), route.path)
        return f"{path}?{self.filled(case.query)}" if case.query else path

    def send(self, who, method, address, body):
        self.client.cookies.clear()
        if who in self.sessions:
            self.client.cookies["sessionid"] = self.sessions[who]
        options = {"headers": {"Authorization": f"Bearer {self.tokens[who]}"} if who in self.tokens else {}}
        files = {name: SimpleUploadedFile("file", value) for name, value in body.items() if isinstance(value, bytes)}
        fields = json.loads(self.filled(json.dumps({name: body[name] for name in body if name not in files})))
        if method != "GET" and not address.startswith("/api/"):
            options["data"] = {"key": "key", **fields, **files}
        elif method != "GET":
            options |= {"data": fields | files} if files else {"data": fields, "content_type": "application/json"}
        with transaction.atomic():
            response = getattr(self.client, method.lower())(address, **options)
            text = (response.getvalue() if not response.streaming else streamed(response)).decode(errors="replace")
            changed = method != "GET" and Event.objects.filter(seq=None).exists()
            transaction.set_rollback(True)
        return Answer(response.status_code, text, response.get("Location", ""), changed)


def streamed(response):
    async def read():
        return b"".join([part async for part in response.streaming_content])

    return async_to_sync(read)() if response.is_async else response.getvalue()
