"""What needs the real server, here behind a proxy that ends TLS."""

import json
import subprocess
import sys
from datetime import timedelta

import pytest
import requests
from django.utils import timezone
from websockets.exceptions import ConnectionClosed

from inventory.models import Event, Token
from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from tests.support.builders import fleet
from tests.support.web.clients import make_user
from tests.support.web.event_stream import follow, receive_until, refusal
from tests.support.web.server import Server

PUBLIC_URL = "https://metal.example.com"
BY_PROXY = {"Host": "metal.example.com", "X-Forwarded-Proto": "https"}


@pytest.fixture(scope="module")
def server(subprocesses, django_db_setup, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web") / "log", PUBLIC_URL=PUBLIC_URL) as server:
        yield server


def bearer(username, **fields):
    return {
        "Authorization": f"Bearer {user_accounts.create_token(SYSTEM, {'user': username, 'name': 'ci', **fields})[1]}"
    }


def seen_until_closed(socket):
    seen = []
    with pytest.raises(ConnectionClosed) as closed:
        while frame := json.loads(socket.recv(timeout=30))["events"]:
            seen += [event["id"] for event in frame]
    assert closed.value.rcvd.code == 1008
    return seen


def test_a_websocket_closes_as_soon_as_its_grant_user_session_or_token_ends(server, transactional_db, client):
    fleet.make_site("ams")
    make_user("root", "admin")
    user = make_user("vera", "viewer", "ams")

    with follow(server, bearer("vera", read_only=True)) as socket:
        user_accounts.edit_user(SYSTEM, "vera", {"grants": [{"role": "operator", "site": None}]})
        assert receive_until(socket, fleet.make_site("gained").name)
        user_accounts.edit_user(SYSTEM, "vera", {"grants": [{"role": "operator", "site": "ams"}]})
        fleet.make_site("lost")
        assert seen_until_closed(socket) == []

    client.force_login(user)
    session = {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}
    assert refusal(server, session, origin="http://metal.example.com") == (403, "wrong_origin")
    with follow(server, session, origin=PUBLIC_URL) as socket:
        client.post("/sign-out/")
        seen_until_closed(socket)

    brief = bearer("vera", expires_at=timezone.now() + timedelta(hours=1))
    with follow(server, brief) as socket:
        # Its end draws near only once the handshake is done. The edit makes the server read the token again.
        Token.objects.exclude(expires_at=None).update(expires_at=timezone.now() + timedelta(seconds=2))
        user_accounts.edit_user(SYSTEM, "vera", {"grants": [{"role": "operator", "site": None}]})
        seen_until_closed(socket)
    assert refusal(server, brief) == (401, "not_authenticated")

    with follow(server, bearer("vera")) as socket:
        user_accounts.delete_user(SYSTEM, "vera")
        seen_until_closed(socket)


def test_pages_insist_on_tls_probes_do_not_and_the_client_is_the_one_that_the_proxy_saw(server, transactional_db):
    def get(path, **headers):
        return requests.get(server.url + path, headers=headers, allow_redirects=False, timeout=30)

    assert [get(probe, Host="192.0.2.1").status_code for probe in ("/healthz", "/readyz")] == [200, 200]
    assert get("/sign-in/").headers["Location"] == f"{PUBLIC_URL}/sign-in/"
    page = get("/sign-in/", **BY_PROXY)
    assert page.status_code == 200 and "Secure" in page.headers["Set-Cookie"]
    assert page.headers["Strict-Transport-Security"].startswith("max-age=31536000")

    get("/sign-in/wrong/", **BY_PROXY, **{"X-Forwarded-For": "198.51.100.1, 192.0.2.7"})
    assert Event.objects.get(type="user.sign_in_failed").data["address"] == "192.0.2.7"


def test_djangos_deployment_checks_find_nothing(subprocesses, monkeypatch):
    monkeypatch.setenv("IRONYARD_PUBLIC_URL", PUBLIC_URL)
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "deploy.settings")
    command = [sys.executable, "-m", "deploy.cli", "manage", "check", "--deploy", "--fail-level", "DEBUG"]
    checked = subprocess.run(command, capture_output=True, text=True)

    assert checked.returncode == 0, checked.stderr
