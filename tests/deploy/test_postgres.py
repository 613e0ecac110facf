"""The private PostgreSQL, in the places and states that usually stop one from starting."""

import os
import stat
import subprocess
import time
from contextlib import closing

import psutil
import psycopg
import pytest
from django.db import connections

from deploy.embedded.paths import SOCKET_NAME, DataDir
from deploy.embedded.postgres import Postgres
from deploy.errors import SetupError
from tests.support.installation import is_running
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("subprocesses")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("private") / ("a long name, with 'quotes', \"more\" & 100% spaces " * 2).strip()
    root.mkdir(mode=0o700)
    return DataDir(root)


@pytest.fixture
def server(data):
    earlier_umask = os.umask(0o077)
    server = Postgres(data, durable=False)
    try:
        start(server)
        yield server
    finally:
        os.umask(earlier_umask)
        server.stop()


def start(server):
    server.start()
    server.wait_until_ready()
    server.create_database()


def ask(data, statement):
    with psycopg.connect(host=str(data.postgres_socket_dir), user="ironyard", dbname="ironyard") as connection:
        return connection.execute(statement).fetchone()[0]


def test_it_runs_in_a_long_odd_path_below_a_private_directory_and_loosens_nothing(data, server):
    assert ask(data, "SELECT 1") == 1
    for directory in (data.root.parent, data.root, data.postgres):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700


def test_only_the_owner_can_reach_it(data, server):
    gate = data.postgres_socket_dir.parent.stat()
    assert (gate.st_uid, stat.S_IMODE(gate.st_mode)) == (os.geteuid(), 0o700)
    assert ask(data, "SHOW listen_addresses") == ""


def test_it_can_search_text_in_any_alphabet(data, server):
    assert ask(data, "SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_trgm'") == 1
    assert ask(data, "SELECT upper('zürich')") == "ZÜRICH"


def test_a_failed_statement_leaves_no_value_in_the_log(data, server):
    lines = []
    server.on_line = lines.append
    with pytest.raises(psycopg.errors.UndefinedTable):
        ask(data, "INSERT INTO nowhere VALUES ('marker-password')")
    server.stop()
    assert any("nowhere" in line for line in lines)
    assert not any("marker-password" in line for line in lines)


@pytest.mark.parametrize("holder", ["zombie", "stranger"])
def test_it_starts_after_kill_9_whoever_has_its_old_pid(data, server, holder):
    backends = psutil.Process(server.process.pid).children()
    server.kill()
    wait_for(lambda: not any(map(is_running, backends)), "the backends to notice")
    # Of the server's own user: PostgreSQL sees through other users' processes by itself.
    user = {"user": data.postgres_data.stat().st_uid} if os.geteuid() == 0 else {}
    with subprocess.Popen(["sleep", "300"], **user) as other:
        try:
            if holder == "zombie":
                other.kill()
                wait_for(lambda: psutil.Process(other.pid).status() == psutil.STATUS_ZOMBIE)
            for path in (data.postgres_data / "postmaster.pid", data.postgres_socket_dir / f"{SOCKET_NAME}.lock"):
                lines = path.read_text().splitlines()
                lines[0], lines[2] = str(other.pid), str(int(time.time()) - 60)
                path.write_text("\n".join(lines) + "\n")
            start(server)
            assert holder == "zombie" or other.poll() is None
        finally:
            other.kill()


def test_a_second_server_never_starts_beside_a_live_one(data, server):
    with pytest.raises(SetupError, match="already running"):
        start(Postgres(data, durable=False))
    assert ask(data, "SELECT 1") == 1


@pytest.mark.parametrize("just_used", [False, True])
def test_the_pool_serves_the_first_request_after_a_restart(data, server, django_db_blocker, monkeypatch, just_used):
    monkeypatch.setattr("deploy.database.base.TRUSTED_SECONDS", 600)
    connection = connections["default"].copy(alias="restarted")
    connection.settings_dict["HOST"] = str(data.postgres_socket_dir)
    connection.settings_dict["OPTIONS"]["pool"]["min_size"] = 12
    try:
        with django_db_blocker.unblock():
            connection.pool.open(wait=True)
            for _ in range(12 * just_used):
                connection.pool.putconn(connection.get_new_connection(connection.get_connection_params()))
            server.stop()
            start(server)
            with closing(connection.get_new_connection(connection.get_connection_params())) as pooled:
                assert pooled.execute("SHOW lock_timeout").fetchone() == ("10s",)
    finally:
        connection.close_pool()


def test_a_directory_that_is_not_a_database_is_not_overwritten(tmp_path):
    data = DataDir(tmp_path)
    data.postgres_data.mkdir(parents=True)
    with pytest.raises(SetupError, match="is not a PostgreSQL database"):
        Postgres(data)
