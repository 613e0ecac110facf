import re
from uuid import uuid4

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from console import probes
from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from tests.support.web.clients import make_user, problem

OPEN = {"/healthz", "/readyz", "/sign-in/", "/sign-in/x/", "/sso/", "/sso/callback/"}
PASSWORD = "correct horse battery"


def every_path(patterns, prefix="/"):
    for entry in patterns:
        route = re.sub(r"<uuid:\w+>", str(uuid4()), str(entry.pattern).lstrip("^"))
        path = prefix + re.sub(r"<[\w:]+>", "x", re.sub(r"<int:\w+>", "1", route))
        yield from every_path(entry.url_patterns, path) if isinstance(entry, URLResolver) else [path]


def is_signed_in(client):
    return client.get("/hosts/").status_code == 200


@pytest.mark.slow
def test_nothing_is_open_to_anonymous_users_but_the_probes_and_the_sign_in_pages(db, client):
    paths = set(every_path(get_resolver().url_patterns))
    assert paths > OPEN | {"/api/v1/schema/", "/api/v1/docs/", "/api/v1/hosts/", "/hosts/"}
    assert paths > {"/management-clusters/x/", "/api/v1/management-clusters/", "/api/v1/bare-metal-hosts/"}

    for path in paths - OPEN:
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
            refused = client.generic(method, path)
            if path.startswith(("/api/", "/metrics")) and path != "/api/v1/docs/":
                problem(refused, 401, "not_authenticated")
                assert refused["WWW-Authenticate"].startswith("Bearer")
            else:
                assert (refused.status_code, refused["Location"]) == (302, f"/sign-in/?next={path}")


def test_the_probes_answer_under_any_host_name(db, client):
    for probe in ("/healthz", "/readyz"):
        assert client.get(probe, headers={"Host": "192.0.2.1:8000"}).status_code == 200


def test_a_database_that_lacks_a_migration_is_not_ready(db, client, monkeypatch):
    monkeypatch.setattr(probes, "_newest_migrations", lambda: {("inventory", "9999_from_the_future")})

    problem(client.get("/readyz"), 503, "not_migrated")


def test_a_session_writes_only_with_its_csrf_token(db):
    client = Client(enforce_csrf_checks=True)
    client.force_login(make_user("ada", "admin"))
    client.get("/hosts/")

    def add_site(**headers):
        return client.post("/api/v1/sites/", {"name": "ams"}, content_type="application/json", headers=headers)

    problem(add_site(), 403, "csrf_failed")
    assert "Reload the page" in client.post("/password/").text
    assert add_site(X_CSRFToken=client.cookies["csrftoken"].value).status_code == 201


def test_a_link_signs_in_once_and_then_says_what_to_do(db, client):
    link = f"/sign-in/{user_accounts.issue_sign_in_code(SYSTEM, make_user('ada', 'viewer').username)}/"
    client.head(link)

    assert client.get(link, follow=True).redirect_chain[-1][0] == "/"
    late = Client()
    assert "ironyard sign-in" in late.get(link).text
    assert not is_signed_in(late)


def test_a_password_that_was_set_signs_in_and_ends_other_sessions(db, client):
    user, elsewhere = make_user("ada", "viewer"), Client()
    client.force_login(user)
    elsewhere.force_login(user)

    assert "differ" in client.post("/password/", {"password": PASSWORD, "repeated": "other"}).text
    assert "too short" in client.post("/password/", {"password": "short", "repeated": "short"}).text
    client.post("/password/", {"password": PASSWORD, "repeated": PASSWORD})
    assert is_signed_in(client) and not is_signed_in(elsewhere)

    client.post("/sign-out/")
    assert not is_signed_in(client)
    back = client.post("/sign-in/", {"username": "ada", "password": PASSWORD, "next": "/operations/"})
    assert back["Location"] == "/operations/" and is_signed_in(client)
