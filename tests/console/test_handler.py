"""What the real server does around a view: files, streams, and giving connections back."""

import pytest
import requests

from tests.console import fleet
from tests.console.clients import token_for
from tests.console.server import Server


@pytest.fixture
def web(transactional_db, tmp_path):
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
