"""The websocket, and what else needs the real server."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from django.db import connection, connections, transaction
from websockets.exceptions import ConnectionClosed

from console.live.frames import MAX_EVENTS
from console.live.hub import LISTENER_NAME
from inventory import events
from inventory.base.locks import Channel, notify
from inventory.models import Event, Token
from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from tests.support.builders import fleet
from tests.support.waiting import wait_for
from tests.support.web.clients import make_user, token_for
from tests.support.web.event_stream import follow, receive_until, refusal
from tests.support.web.server import Server


@pytest.fixture(scope="module")
def server(subprocesses, django_db_setup, tmp_path_factory):
    # A small pool, so that a websocket that held a connection would starve the rest.
    with Server(tmp_path_factory.mktemp("web") / "log", DATABASE_POOL_SIZE="3") as server:
        yield server


@pytest.fixture
def root(transactional_db):
    yield {"Authorization": f"Bearer {token_for('root', 'admin')}"}
    wait_for(lambda: not listeners(), "the server to stop listening when its last client has gone")


def listeners():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pid FROM pg_stat_activity WHERE application_name = %s", [LISTENER_NAME])
        return cursor.fetchall()


def write_events(count, padding=""):
    filler = {"actor": "test", "type": "site.edited", "object": "site", "object_id": "x", "data": {"text": padding}}
    Event.objects.bulk_create(Event(**filler) for _ in range(count))
    notify(Channel.EVENTS)


def numbers(received):
    return [event["seq"] for event in received]


def test_clients_that_join_while_many_write_get_every_event_once_and_in_order(server, root):
    write_events(2 * MAX_EVENTS + 1)

    def write(writer):
        for number in range(40):
            with transaction.atomic(), connection.cursor() as cursor:
                write_events(3)
                # So that transactions commit in another order than they insert.
                cursor.execute("SELECT pg_sleep(%s)", [(writer * number % 7) / 200])
        connections.close_all()

    def read(after):
        wait_for(lambda: Event.objects.count() > after)
        connections.close_all()
        with follow(server, root, since=0) as client:
            return receive_until(client, "last")

    with ThreadPoolExecutor(10) as threads:
        readers = [threads.submit(read, 2 * MAX_EVENTS + 100 * place) for place in range(6)]
        list(threads.map(write, range(6)))
        fleet.make_site("last")
        replays = [reader.result() for reader in readers]

    assert numbers(replays[0]) == list(range(1, Event.objects.count() + 1))
    assert all(replay == replays[0] for replay in replays)
    assert requests.get(f"{server.url}/api/v1/events/", headers=root).json()["results"] == replays[0][:100]


def test_a_client_resumes_from_its_cursor_or_else_starts_from_now(server, root):
    _, seen = events.kept_range()
    fleet.make_site("missed")
    with follow(server, root, since=seen) as resumed, follow(server, root) as fresh:
        fleet.make_site("live")

        assert [event["id"] for event in receive_until(resumed, "live")] == ["missed", "live"]
        assert [event["id"] for event in receive_until(fresh, "live")] == ["live"]


@pytest.mark.parametrize("since", [3, 10**20])
def test_a_cursor_outside_the_log_gets_a_reset_and_then_what_is_new(server, root, since):
    write_events(10)
    events.number_events()
    Event.objects.filter(seq__lte=4).delete()
    with follow(server, root, since=since) as lost, follow(server, root, since=0) as whole:
        assert json.loads(lost.recv(timeout=30)) == {"reset": True}
        fleet.make_site("live")

        assert len(receive_until(lost, "live")) == 1
        assert receive_until(whole, "live")[0]["seq"] == 5


def test_a_log_that_goes_backwards_resets_its_clients(server, root):
    with follow(server, root) as client:
        fleet.make_site("undone")
        receive_until(client, "undone")
        Event.objects.filter(object_id="undone").delete()

        assert json.loads(client.recv(timeout=30)) == {"reset": True}


def test_a_client_that_does_not_read_delays_nobody_and_still_misses_nothing(server, root):
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    narrow.connect(("127.0.0.1", server.port))
    with follow(server, root, sock=narrow, max_queue=1) as slow, follow(server, root) as quick:
        # Far more than the sockets' buffers and the server's memory of recent events.
        write_events(10 * MAX_EVENTS, padding="x" * 10_000)
        fleet.make_site("last")

        assert numbers(receive_until(quick, "last")) == numbers(receive_until(slow, "last"))


def test_idle_clients_share_one_listener_hold_no_pooled_connection_and_get_heartbeats(server, root):
    with follow(server, root) as first, follow(server, root), follow(server, root), follow(server, root):
        assert requests.get(f"{server.url}/api/v1/hosts/", headers=root).ok
        assert json.loads(first.recv(timeout=30)) == {"events": []}
        assert len(listeners()) == 1


def test_a_user_of_one_site_gets_no_event_of_another(server, root):
    fleet.make_site("ams")
    with follow(server, {"Authorization": f"Bearer {token_for('vera', 'viewer', 'ams')}"}, since=0) as client:
        fleet.make_host("foreign", "fra")
        own = str(fleet.make_host("own", "ams").pk)

        assert [event["id"] for event in receive_until(client, own)] == ["ams", own]


def test_revoking_a_token_closes_its_websocket(server, root):
    with follow(server, root) as client, pytest.raises(ConnectionClosed) as closed:
        user_accounts.delete_token(SYSTEM, Token.objects.get().pk)
        client.recv(timeout=30)

    assert closed.value.rcvd.code == 1008


def test_anonymous_users_other_sites_and_bad_cursors_are_refused_with_a_cause(server, root, client):
    client.force_login(make_user("vera", "viewer"))
    session = {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}

    for bad_headers in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": "sessionid=wrong-session-key"}):
        assert refusal(server, bad_headers) == (401, "not_authenticated")
    for origin in ("https://elsewhere.example", "http://127.0.0.1:1", "null"):
        assert refusal(server, session, origin=origin) == (403, "wrong_origin")
    assert refusal(server, root, since="-1") == (400, "invalid")
    with follow(server, session, origin=server.url) as own_page:
        fleet.make_site("live")
        assert receive_until(own_page, "live")


def test_a_database_outage_is_a_503_and_events_flow_again_after_it(server, root, postgres):
    with follow(server, root) as client:
        before = wait_for(listeners)
        connections.close_all()
        postgres.stop()
        try:
            browser = {"Cookie": "sessionid=any-session-key"}
            asked = {"/healthz": {}, "/readyz": {}, "/api/v1/hosts/": root, "/hosts/": browser}
            with ThreadPoolExecutor(4) as threads:
                answers = list(threads.map(lambda path: requests.get(server.url + path, headers=asked[path]), asked))
        finally:
            postgres.start()
            postgres.wait_until_ready()
        assert [answer.status_code for answer in answers] == [200, 503, 503, 503]
        assert all("database_unavailable" in answer.text for answer in answers[1:])

        fleet.make_site("after")
        assert len(receive_until(client, "after")) == 1
        assert wait_for(listeners) != before


def test_a_nested_message_is_ignored_and_a_large_one_is_refused_by_its_header(server, root):
    with follow(server, root) as client:
        client.send("[" * 4000)
        fleet.make_site("after")
        assert receive_until(client, "after")

        # A masked text frame that announces 1 MiB, and sends none of it.
        client.socket.sendall(b"\x81\xff" + (2**20).to_bytes(8) + bytes(4))
        with pytest.raises(ConnectionClosed) as closed:
            receive_until(client, "never")
        assert closed.value.rcvd.code == 1009


@pytest.mark.parametrize("route", ["imports", "install-configs"])
def test_a_multipart_body_that_is_too_large_too_nested_or_in_too_many_parts_is_refused(server, root, route):
    def post(**body):
        refused = requests.post(f"{server.url}/api/v1/{route}/", timeout=20, **{"headers": root} | body)
        assert refused.headers["Content-Type"] == "application/problem+json"
        return refused.status_code

    fleet.make_site(), fleet.make_image("os")
    form = {"site": "ams"} | ({"image": "os"} if route == "install-configs" else {})
    multipart = root | {"Content-Type": "multipart/form-data; boundary=0"}
    nested = "".join(f"--{n}\r\nContent-Type: multipart/mixed; boundary={n + 1}\r\n\r\n" for n in range(5000))

    # The answer comes although no byte of the body does.
    assert post(headers=multipart, auth=announcing(2**31)) == 413
    assert post(headers=multipart, data=nested) == 400
    assert post(files=[("file", b"x")] * 2000) == 400
    assert post(files={"file": b"x"}, data={f"field-{n}": "x" for n in range(2000)}) == 400
    for content in (b'{"hosts": ' + b"[" * 100_000, b"hosts: " + b"[" * 100_000):
        assert post(files={"file": content}, data=form) == 400


def announcing(size):
    def with_length(request):
        request.headers["Content-Length"] = str(size)
        return request

    return with_length


def test_a_body_is_measured_whether_or_not_it_states_its_length(server, root, settings):
    def post(body):
        return requests.post(f"{server.url}/api/v1/sites/", body, headers=root | {"Content-Type": "application/json"})

    too_much = b" " * (settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)

    assert post(iter([b'{"name": ', b'"ams"}'])).status_code == 201
    for refused in (post(too_much), post(iter([too_much]))):
        assert (refused.status_code, refused.json()["code"]) == (413, "too_large")
