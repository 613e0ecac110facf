"""The limits on signing in, and its events."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.test import Client

from inventory import events
from inventory.models import Event, SignInAttempt
from inventory.policy.access import SYSTEM, Actor
from inventory.services.accounts import sign_in_limits as limits
from inventory.services.accounts import user_accounts
from tests.support.builders import fleet
from tests.support.web.clients import make_user

PASSWORD = "correct horse battery"
HOME, ELSEWHERE = "192.0.2.1", "192.0.2.2"


@pytest.fixture(autouse=True)
def ada(db, monkeypatch):
    for name, most in {"MAX_FOR_NAME_AT_ADDRESS": 2, "MAX_FOR_ADDRESS": 3, "MAX_FOR_NAME": 4}.items():
        monkeypatch.setattr(limits, name, most)
    return make_user("ada", "admin", password=PASSWORD)


def attempt(address, username="ada", password=PASSWORD, **headers):
    form = {"username": username, "password": password}
    return Client(REMOTE_ADDR=address).post("/sign-in/", form, headers=headers).status_code


def link():
    return f"/sign-in/{user_accounts.issue_sign_in_code(SYSTEM, 'ada')}/"


def sign_ins():
    return Event.objects.filter(object="user", data__has_key="address").order_by("id")


def test_wrong_passwords_pause_one_address_and_trying_on_does_not_lengthen_the_pause():
    assert [attempt(ELSEWHERE, password="wrong") for _ in range(3)] == [200, 200, 429]
    counted = SignInAttempt.objects.count()
    # Only the web server decides whether to believe this header.
    assert attempt(ELSEWHERE, X_Forwarded_For=HOME) == 429
    assert SignInAttempt.objects.count() == counted
    assert attempt(HOME) == 302

    SignInAttempt.objects.update(time=F("time") - timedelta(minutes=limits.PAUSE_MINUTES))
    assert attempt(ELSEWHERE) == 302


def test_right_passwords_count_against_nothing():
    assert {attempt(HOME) for _ in range(5)} == {302}


def test_one_network_cannot_try_many_names():
    assert [attempt(f"2001:db8::{number}", f"user{number}") for number in range(4)] == [200, 200, 200, 429]


def test_guessing_from_many_addresses_is_paused_but_leaves_the_user_their_usual_one():
    attempt(HOME)

    assert [attempt(f"198.51.100.{number}", password="wrong") for number in range(5)] == [200] * 4 + [429]
    assert attempt(HOME) == 302


def test_wrong_links_are_limited_and_a_right_one_works_whatever_has_been_tried(client):
    assert [client.get("/sign-in/wrong/").status_code for _ in range(6)] == [410] * 3 + [429] * 3
    assert [event.data["cause"] for event in sign_ins()] == ["wrong_link"] * 3 + ["too_many_attempts"]
    assert [attempt("127.0.0.1", password="wrong") for _ in range(3)][-1] == 429

    assert client.get(link()).url == "/"


def test_each_sign_in_failure_and_sign_out_is_an_event_for_admins_with_nothing_that_was_typed(client):
    attempt(HOME, "marker-typed-as-a-name")
    attempt(HOME, password="marker-wrong-password")
    attempt(HOME)
    client.get(link())
    client.post("/sign-out/")

    assert [(each.type, each.actor, each.object_id, each.data.get("way")) for each in sign_ins()] == [
        ("user.sign_in_failed", events.ANONYMOUS, "", "password"),
        ("user.sign_in_failed", events.ANONYMOUS, "ada", "password"),
        ("user.signed_in", "ada", "ada", "password"),
        ("user.signed_in", "ada", "ada", "link"),
        ("user.signed_out", "ada", "ada", None),
    ]
    assert sign_ins()[0].data["address"] == HOME
    stored = repr([*Event.objects.values(), *SignInAttempt.objects.values()])
    assert "marker" not in stored and PASSWORD not in stored

    client.get(link())
    assert "user.sign_in_failed" in client.get("/audit/").text
    site_admin = Actor.for_user(make_user("sam", "admin", fleet.make_site().name))
    assert not events.visible_events(site_admin).filter(object="user")


def test_signing_in_and_out_needs_the_csrf_token(ada):
    client = Client(enforce_csrf_checks=True)
    assert client.post("/sign-in/", {"username": "ada", "password": PASSWORD}).status_code == 403

    client.force_login(ada)
    assert [client.post("/sign-out/").status_code, client.get("/sign-out/").status_code] == [403, 405]
