"""What openstacksdk and keystoneauth send for Ironyard, as seen by a server that follows a script."""

import json
import logging
import subprocess
import sys
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from inventory.models import Ironic, Site
from tests.support.builders.by_hand import dispatch
from tests.support.proxy import ironic_error
from tests.support.timings import SHORT
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import Busy, KeystoneUnavailable, Refused, Unavailable
from workflows.steps.attempt import Attempt
from workflows.steps.step_run import Pending, StepRun

NODE = {"uuid": "n1", "provision_state": "active"}
PORT = {"node_uuid": "n1", "address": "52:54:00:00:00:01", "pxe_enabled": True, "extra": {"ironyard": True}}
TOKENS = "/v3/auth/tokens"
TOKEN = json.dumps({"token": {"methods": ["password"], "expires_at": "2999-01-01T00:00:00Z"}}).encode()
Seen = namedtuple("Seen", "method path body headers")

CALLS = {
    "GET /v1/nodes/n1": lambda client: client.find_node("n1"),
    "POST /v1/nodes": lambda client: client.create_node(NODE),
    "PUT /v1/nodes/n1/states/provision": lambda client: client.set_provision_state(NODE, "deleted"),
    "PUT /v1/nodes/n1/states/power": lambda client: client.set_power_state(NODE, "rebooting"),
    "DELETE /v1/nodes/n1": lambda client: client.delete_node(NODE),
    "GET /v1/nodes/n1/validate": lambda client: client.validate(NODE, "power"),
    "GET /v1/nodes/n1/inventory": lambda client: client.inventory(NODE),
    "GET /v1/nodes/n1/management/boot_device": lambda client: client.baremetal.get_node_boot_device("n1"),
    "PUT /v1/nodes/n1/traits": lambda client: client.baremetal.set_node_traits("n1", ["CUSTOM_A"]),
    "PUT /v1/nodes/n1/states/raid": lambda client: client.baremetal.set_node_target_raid_config("n1", {"a": 1}),
    "POST /v1/ports": lambda client: client.baremetal.create_port(**PORT),
    "PATCH /v1/ports/p1": lambda client: client.baremetal.patch_port("p1", [{"op": "remove", "path": "/extra/a"}]),
    "DELETE /v1/ports/p1": lambda client: client.baremetal.delete_port("p1", ignore_missing=False),
}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.server.seen.append(Seen(self.command, self.path, json.loads(body or "null"), self.headers))
        script = self.server.keystone if self.path == TOKENS else self.server.ironic
        answer = script.pop(0) if len(script) > 1 else script[0]
        if answer == "hang":
            self.server.closing.wait()
        elif answer != "hang up":
            self.send_response(answer[0])
            self.send_header("Location", "/elsewhere")
            self.send_header("X-Subject-Token", f"marker-token-{len(self.server.seen)}")
            self.send_header("Content-Length", str(len(answer[1])))
            self.end_headers()
            self.wfile.write(answer[1])

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    """It is both an Ironic and its Keystone. Each gives its answers in order, and then repeats the last."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.url, running.seen, running.closing = f"http://127.0.0.1:{running.server_port}", [], threading.Event()
        running.ironic, running.keystone = [(200, b'{"uuid": "n1", "provision_state": "active"}')], [(201, TOKEN)]
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.closing.set()
        running.shutdown()


@pytest.fixture
def client_of(server, request):
    def client_of(auth="none", prefix="", **options):
        ironic = Ironic(name=request.node.name, url=server.url + prefix, auth=auth, api_version="1.115", username="u")
        ironic.site = Site()
        ironic.keystone_url, ironic.application_credential_id = server.url, "id"
        ironic.password, ironic.application_credential_secret = "marker-password", "marker-secret"
        return IronicClient(ironic, **options)

    return client_of


def lines(server):
    return [f"{each.method} {each.path}" for each in server.seen]


def test_each_call_is_one_request_at_our_version_and_each_write_is_guarded(server, client_of):
    guarded = []
    client = client_of(before_write=lambda: guarded.append(len(server.seen)))
    server.ironic = [(200, b'{"uuid": "n1", "provision_state": "active"}')] * 5 + [(200, b"{}")]
    for call in CALLS.values():
        call(client)

    assert lines(server) == list(CALLS)
    assert {each.headers["X-OpenStack-Ironic-API-Version"] for each in server.seen} == {"1.115"}
    assert guarded == [number for number, line in enumerate(CALLS) if not line.startswith("GET")]
    assert [each.body for each in server.seen[-5:-1]] == [
        {"traits": ["CUSTOM_A"]},
        {"a": 1},
        PORT,
        [{"op": "remove", "path": "/extra/a"}],
    ]


@pytest.mark.parametrize(
    ("answer", "error", "may_have_acted"),
    [
        (ironic_error(409, "Node n1 is locked by host a"), Busy, False),
        (ironic_error(503, "No free conductor workers"), Busy, False),
        (ironic_error(500, "Timed out waiting for a reply"), Unavailable, True),
        ((401, b""), Refused, False),
        ((307, b""), Unavailable, False),
        ((504, b"<html>"), Unavailable, True),
        ((200, b"<html>"), Unavailable, True),
        ("hang up", Unavailable, True),
    ],
)
def test_no_call_is_repeated_or_redirected_and_each_says_whether_it_may_have_acted(
    server, client_of, answer, error, may_have_acted
):
    server.ironic, client = [answer], client_of("http_basic")
    for call in CALLS.values():
        with pytest.raises(error) as raised:
            call(client)
        assert raised.value.may_have_acted is may_have_acted

    assert lines(server) == list(CALLS)


def test_a_typed_call_has_the_clients_timeout(server, client_of):
    server.ironic = ["hang"]
    with pytest.raises(Unavailable, match=r"did not answer within 0\.05 s"):
        client_of(timeout=0.05).delete_node(NODE)


def test_a_typed_call_returns_no_nul(server, client_of):
    server.ironic = [(200, b'{"serial": "A\\u0000B"}')]
    assert client_of().inventory(NODE) == {"serial": "AB"}


@pytest.mark.parametrize("auth", ["keystone", "application_credential"])
def test_a_call_is_sent_once_more_with_a_new_token_and_no_secret_is_logged(server, client_of, auth, caplog):
    caplog.set_level(logging.DEBUG)
    for name in ("openstack", "keystoneauth", "keystoneauth1", "urllib3"):
        caplog.set_level(logging.DEBUG, name)
    server.ironic = [(401, b"")]
    with pytest.raises(Refused):
        client_of(auth).set_provision_state(NODE, "active", configdrive="marker-drive")

    assert lines(server) == [f"POST {TOKENS}", "PUT /v1/nodes/n1/states/provision"] * 2
    assert [each.headers["X-Auth-Token"] for each in server.seen[1::2]] == ["marker-token-1", "marker-token-3"]
    assert "states/provision" in caplog.text
    assert "marker" not in caplog.text


@pytest.mark.parametrize(
    ("answer", "error"), [((401, b""), Refused), ("hang up", KeystoneUnavailable), ((307, b""), KeystoneUnavailable)]
)
def test_a_token_that_cannot_be_renewed_leaves_the_call_undone(server, client_of, answer, error):
    server.ironic, server.keystone = [(401, b"")], [(201, TOKEN), answer]
    with pytest.raises(error) as raised:
        client_of("keystone").set_power_state(NODE, "rebooting")

    assert not raised.value.may_have_acted
    assert lines(server) == [f"POST {TOKENS}", "PUT /v1/nodes/n1/states/power", f"POST {TOKENS}"]


def test_the_workers_own_openstack_settings_have_no_effect(server, client_of, tmp_path, monkeypatch):
    theirs = {"auth_type": "none", "baremetal_endpoint_override": f"{server.url}/theirs", "status_code_retries": 3}
    config = {"clouds": {"theirs": theirs}, "cache": {"class": "dogpile.cache.memory", "expiration_time": 60}}
    (tmp_path / "clouds.yaml").write_text(json.dumps(config))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    monkeypatch.setenv("OS_CLOUD", "theirs")
    monkeypatch.setenv("OS_BAREMETAL_ENDPOINT_OVERRIDE", f"{server.url}/theirs")

    client = client_of(prefix="/bare%20metal")
    client.find_node("n1"), client.find_node("n1")

    assert lines(server) == ["GET /bare%20metal/v1/nodes/n1"] * 2


def test_the_web_process_and_the_command_do_not_import_the_sdk(subprocesses):
    script = "import sys, deploy.cli, deploy.asgi, deploy.urls; sys.exit('openstack' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


@pytest.mark.parametrize(("repeatable", "sockets"), [(False, 2), (True, 1)])
def test_rule_3_only_a_verb_that_may_be_repeated_shares_a_socket(
    server, client_of, records, monkeypatch, repeatable, sockets
):
    accepted = []
    monkeypatch.setattr(Handler, "protocol_version", "HTTP/1.1")
    monkeypatch.setattr(server, "verify_request", lambda _, address: accepted.append(address) or True)
    operation = records.request("migrate", records.host(ironic=records.ironic("a")), target=records.ironic("b").name)
    dispatch()
    attempt = Attempt(str(operation.pk), ["verify_copy"], SHORT)
    attempt.begin()
    run = StepRun(attempt)
    run.client = client_of()
    node = run.client.find_node("n1") | {"provision_updated_at": None}

    with pytest.raises(Pending):
        run.transition(node, "manage", "manageable", erases=False, repeatable=repeatable)

    assert (len(server.seen), len(accepted)) == (2, sockets)
