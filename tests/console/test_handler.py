"""What the real server does around a view: files, streams, and giving connections back."""

import socket
from urllib.parse import urlsplit

import pytest
import requests
from django.db import transaction

from inventory.base.sql import run_sql
from inventory.models import Event
from tests.support.builders import fleet
from tests.support.waiting import wait_for
from tests.support.web.clients import token_for
from tests.support.web.server import Server


@pytest.fixture
def web(subprocesses, transactional_db, tmp_path):
    # With one connection, a request that keeps it fails the next.
    with Server(tmp_path / "log", DATABASE_POOL_SIZE="1") as server, requests.Session() as session:
        session.headers["Authorization"] = f"Bearer {token_for('root', 'admin')}"
        yield lambda path, **options: session.get(server.url + path, timeout=30, **options)


def test_files_streams_and_abandoned_streams_leave_the_connection_free(web):
    fleet.make_host("streamed")

    for _ in range(3):
        assert "host.created" in web("/api/v1/events/export/").text
        web("/api/v1/events/export/", stream=True).close()
        file = web("/static/css/base.css")
        assert (file.status_code, file.headers["X-Content-Type-Options"]) == (200, "nosniff") and "body" in file.text
        assert [web(path).status_code for path in ("/static/none.css", "/api/v1/none/", "/api/v1/hosts/")] == [
            404,
            404,
            200,
        ]


def test_a_client_that_does_not_read_a_large_reply_holds_no_connection(web):
    Event.objects.create(type="host.created", object="host", data={"larger than the socket's buffers": "x" * 2**24})

    with web("/api/v1/events/", stream=True) as unread:
        assert (unread.status_code, web("/api/v1/hosts/").status_code) == (200, 200)
        assert len(unread.content) > 2**24


def test_a_client_that_leaves_while_its_view_waits_holds_up_no_probe_and_leaves_the_connection_free(web):
    asked = web("/api/v1/hosts/").request
    request = f"GET {asked.path_url} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: {asked.headers['Authorization']}"

    with transaction.atomic():
        run_sql("LOCK inventory_host")
        with socket.create_connection(("127.0.0.1", urlsplit(asked.url).port)) as leaving:
            leaving.sendall(f"{request}\r\n\r\n".encode())
            waiting = "SELECT 1 FROM pg_locks WHERE relation = 'inventory_host'::regclass AND NOT granted"
            wait_for(lambda: run_sql(waiting), "the view to wait")
        assert [web(probe).status_code for probe in ("/healthz", "/readyz")] == [200, 200]

    assert web("/api/v1/hosts/").status_code == 200
