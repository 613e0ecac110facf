from datetime import timedelta

from django.db.models import F
from django.utils import timezone
from rest_framework.test import APIClient

from inventory.models import Token
from tests.support.web.clients import client_for, make_user, problem


def issue(api, **fields):
    made = api.post("/api/v1/tokens/", {"name": "ci", **fields})
    assert made.status_code == 201, made.content
    return APIClient(headers={"Authorization": f"Bearer {made.json()['token']}"}), made.json()


def in_days(days):
    return (timezone.now() + timedelta(days=days)).isoformat()


def test_a_token_works_until_it_expires(api):
    client, _ = issue(api, expires_at=in_days(1))
    assert client.get("/api/v1/hosts/").status_code == 200

    Token.objects.filter(name="ci").update(expires_at=timezone.now())
    assert "expired" in problem(client.get("/api/v1/hosts/"), 401, "invalid_token")["detail"]
    assert "past" in problem(api.post("/api/v1/tokens/", {"name": "x", "expires_at": in_days(-1)}), 400)["detail"]


def test_a_token_cannot_make_one_that_outlives_it(api):
    client, shown = issue(api, expires_at=in_days(1))

    assert issue(client)[1]["expires_at"] == shown["expires_at"]
    problem(client.post("/api/v1/tokens/", {"name": "x", "expires_at": in_days(2)}), 400)


def test_a_token_may_write_and_never_expires_unless_that_is_asked(api):
    assert issue(api)[1].items() >= {"expires_at": None, "read_only": False, "last_used_at": None}.items()
    problem(issue(api, read_only=True)[0].post("/api/v1/tokens/", {"name": "x"}), 403, "read_only_token")


def test_the_last_use_is_written_once_a_minute(api):
    client, shown = issue(api)

    def last_use():
        return client.get(f"/api/v1/tokens/{shown['id']}/").json()["last_used_at"]

    first = last_use()
    assert first and last_use() == first
    Token.objects.update(last_used_at=F("last_used_at") - timedelta(minutes=1))
    assert last_use() > first


def test_asking_for_a_token_does_not_tell_who_is_a_user(api):
    vera = client_for("vera", "viewer")

    for name in ("root", "nobody"):
        problem(vera.post("/api/v1/tokens/", {"name": "x", "user": name}), 403)


def test_the_console_makes_a_read_only_token_that_expires(db, client):
    client.force_login(make_user("vera", "viewer"))
    client.post("/access/tokens/new/", {"key": "key", "name": "ci", "days": "7", "read_only": "on"})

    token = Token.objects.get()
    assert token.read_only and (token.expires_at - timezone.now()).days == 6
    Token.objects.update(expires_at=timezone.now())
    assert "Expired" in client.get("/access/").text
