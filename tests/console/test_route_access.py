"""Every route, as each kind of user who should just be let in or just be refused."""

import json
import re
from dataclasses import dataclass
from typing import NamedTuple

from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from console.live.routing import websockets
from inventory import events
from inventory.access import SYSTEM
from inventory.models import Event
from inventory.services import accounts
from tests.console import fleet
from tests.console.access_cases import CASES, MARK, OTHER_SITE, SITE, Need, world
from tests.console.clustered import hidden_in

HOW_TO_ADD = """Add a line for each to CASES in tests/console/access_cases.py, such as
    "{name}": FILTERED,                                    a list that shows each user their own share
    "{name}": Case(VIEWER, at="{{host}}"),                   a page of one object
    "{name}": Case(VIEWER, OPERATOR, "{{host}}", {{"a": 1}}),  the least role to read, to write, the address, a body"""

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
BLIND = ("anonymous", "no-grant", "other-site")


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


def websocket_paths():
    # The last answers 404 to every other address.
    return [f"/{entry.pattern}" for entry in websockets.routes[:-1]]


def test_every_route_has_an_access_case():
    names = {route.name for route in routes()} | set(websocket_paths())
    missing = sorted(names - set(CASES))
    assert not missing, f"Nothing says who may use {', '.join(missing)}. {HOW_TO_ADD.format(name=missing[0])}"
    assert not set(CASES) - names, "These cases have no route. Take them out."

    for route in routes():
        for method in route.methods:
            assert need_of(CASES[route.name], method) is not None, f"Say in its case who may {method} {route.name}."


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
        users = {name: accounts.create_user(SYSTEM, {"username": name, "grants": GRANTS[name]}) for name in GRANTS}
        for name, user in users.items():
            self.client.cookies.clear()
            self.client.force_login(user)
            self.sessions[name] = self.client.cookies["sessionid"].value
        token = {"user": "admin-of-all", "name": "watcher", "read_only": True}
        self.tokens["read-only"] = accounts.create_token(SYSTEM, token)[1]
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


def faults_of(visitors, route, case, method, shown):
    """`shown` carries the hidden fields of a page from its GET to its POST."""
    need, address = need_of(case, method), visitors.address(route, case)
    let_in, kept_out = TRIED[need]
    # The schema is slow to make, and the same for everyone.
    let_in = let_in[:1] if route.name == "api-schema" else let_in
    answers = {who: visitors.send(who, method, address, shown | case.body) for who in ["anonymous", *let_in, *kept_out]}
    if method == "GET" and case.write and not address.startswith("/api/") and case.shows_a_plan:
        shown |= hidden_in(visitors.send("admin-of-all", method, address, {}))
    # These answer 404 to everyone: single sign-on is off, and so is any route that does not exist.
    turned_away = (401, 403) if need == Need.NOTHING or route.name == "no-such-route" else (401, 403, 404)

    for who in let_in:
        if answers[who].status in turned_away or answers[who].status >= 500:
            yield f"{who} should be let in, and got {answers[who].status}"
    for who in kept_out:
        answer = answers[who]
        # A body that names a hidden object gets a 400, which proves something only if that body is otherwise good.
        refused = answer.status in (403, 404) or answer.status == 400 != answers[let_in[0]].status
        if not refused or answer.changed:
            yield f"{who} should be refused, and got {answer.status} (for a 400, give the case a valid body)"
        elif case.read in (Need.VIEWER, Need.ANY_ROLE) and case.at and who in BLIND and answer.status != 404:
            yield f"{who} should not learn that it exists, and got {answer.status}"
    stranger = answers["anonymous"]
    if need != Need.NOTHING and stranger.status != 401 and not stranger.location.startswith("/sign-in/?next="):
        yield f"anonymous should be asked to sign in, and got {stranger.status}"

    asked = address + repr(case.body) * (method != "GET")
    for who in set(BLIND) & set(answers):
        names = set(re.findall(rf"{MARK}[\w-]*", answers[who].text + answers[who].location))
        if leaked := [name for name in names if name not in asked]:
            yield f"{who} was shown {', '.join(leaked)}"

    if address.startswith("/api/") and route.name not in ("api-docs", "api-schema", "no-such-route"):
        answer = visitors.send("read-only", method, address, case.body)
        reads = method == "GET" or case.only_reads
        if answer.changed or (answer.status != 200 if reads else "read_only_token" not in answer.text):
            yield f"a read-only token got {answer.status}"


def test_every_route_lets_in_and_refuses_whom_its_case_says(db):
    visitors, faults = Visitors(), []
    for route in routes():
        case, shown = CASES.get(route.name), {}
        for method in route.methods or ["GET", "POST"]:
            if case and need_of(case, method) is not None:
                found = faults_of(visitors, route, case, method, shown)
                faults += [f"{method} {route.name}: {fault}" for fault in found]

    assert not faults, "\n".join(faults)
