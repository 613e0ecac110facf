"""Every route, as each kind of user who should just be let in or just be refused."""

import re

import pytest

from console.live.routing import websockets
from tests.console.access_cases import CASES, MARK, Need
from tests.console.visitors import TRIED, Visitors, need_of, routes
from tests.support.builders.shown_clusters import hidden_in

HOW_TO_ADD = """Add a line for each to CASES in tests/console/access_cases.py, such as
    "{name}": FILTERED,                                    a list that shows each user their own share
    "{name}": Case(VIEWER, at="{{host}}"),                   a page of one object
    "{name}": Case(VIEWER, OPERATOR, "{{host}}", {{"a": 1}}),  the least role to read, to write, the address, a body"""

BLIND = ("anonymous", "no-grant", "other-site")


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
    anonymous = answers["anonymous"]
    if need != Need.NOTHING and anonymous.status != 401 and not anonymous.location.startswith("/sign-in/?next="):
        yield f"anonymous should be asked to sign in, and got {anonymous.status}"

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


@pytest.mark.slow
def test_every_route_lets_in_and_refuses_whom_its_case_says(db):
    visitors, faults = Visitors(), []
    for route in routes():
        case, shown = CASES.get(route.name), {}
        for method in route.methods or ["GET", "POST"]:
            if case and need_of(case, method) is not None:
                found = faults_of(visitors, route, case, method, shown)
                faults += [f"{method} {route.name}: {fault}" for fault in found]

    assert not faults, "\n".join(faults)
