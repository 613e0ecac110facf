"""Users, passwords and tokens follow one set of rules, and the audit log shows them."""

import re

import pytest
from django.contrib.auth.models import User

from inventory.models import Event, Token
from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from tests.support.builders import fleet
from tests.support.web.clients import make_user, problem

OLD, NEW = "correct horse battery", "another staple entirely"


@pytest.mark.parametrize(
    "user", [{"username": "margarethe", "password": "margarethe"}, {"username": ".."}, {"username": "Root"}]
)
def test_a_new_user_is_held_to_the_rules(api, user):
    assert list(problem(api.post("/api/v1/users/", user, format="json"), 400)["errors"]) == [list(user)[-1]]


@pytest.mark.parametrize(("name", "address"), [("..", "~.."), ("Admin", "Admin")])
def test_a_stored_user_with_a_refused_name_signs_in_and_is_edited(admin_client, api, client, name, address):
    User.objects.create_user(name)

    assert f'href="/access/users/{address}/edit/"' in admin_client.get("/access/").text
    assert admin_client.get(f"/access/users/{address}/edit/").status_code == 200
    edit = {"username": name, "password": NEW}
    assert api.patch(f"/api/v1/users/{address}/", edit, format="json").status_code == 200
    assert client.post("/sign-in/", edit).status_code == 302


def test_an_event_names_its_token_and_is_found_by_it(api, admin_client):
    api.post("/api/v1/sites/", {"name": "ams"}, format="json")
    fleet.make_site("fra")

    for token in ("test", Token.objects.get().pk):
        found = api.get(f"/api/v1/events/?token={token}").json()["results"]
        assert [(each["id"], each["token"]) for each in found] == [("ams", "test")]
    assert "by token" in admin_client.get("/audit/?token=test").text


def test_a_new_user_is_audited_with_roles_and_a_reason_and_gets_a_link(admin_client, client):
    admin_client.post("/access/users/new/", {"username": "vera", "role_": "operator", "why": "HR-12"})

    assert Event.objects.get(type="user.created").reason == "HR-12"
    assert "Roles: operator for all sites" in admin_client.get("/audit/").text
    issued = admin_client.post("/access/users/vera/link/", {"key": "k"}).text
    assert client.get(re.search(r"/sign-in/[\w-]+/", issued)[0]).url == "/"


@pytest.mark.parametrize("address", ["/password/", "/access/users/ada/edit/"])
def test_changing_ones_password_needs_the_present_one(db, client, address):
    client.force_login(make_user("ada", "admin", password=OLD))
    form = {"username": "ada", "password": NEW, "repeated": NEW}

    assert [client.post(address, form | {"present": each}).status_code for each in ("", "x", OLD)] == [400, 400, 302]
    assert User.objects.get().check_password(NEW)


def test_sending_the_token_form_twice_makes_one_token(admin_client):
    sent = [admin_client.post("/access/tokens/new/", {"key": "k", "name": "ci"}).status_code for _ in range(2)]

    assert (sent, Token.objects.count()) == ([200, 409], 1)


def test_admin_stays_gone_while_another_admin_exists(db):
    token = user_accounts.installation_token(None)
    user_accounts.edit_user(SYSTEM, "admin", {"username": "boss"})
    assert user_accounts.installation_token(token) == token

    ada = make_user("ada", "admin")
    user_accounts.delete_user(SYSTEM, "boss")
    assert user_accounts.user_with_token(user_accounts.installation_token(token)) == ada == User.objects.get()
