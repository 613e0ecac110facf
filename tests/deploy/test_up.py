"""`ironyard up`, for real. The tests share one installation, and each leaves it running."""

import json
import os
import signal
import sys
from urllib.parse import quote

import psutil
import pytest
import requests

from deploy.embedded.child import Child
from deploy.embedded.paths import DataDir
from deploy.embedded.ports import free_port
from deploy.listener import Listener
from tests.support.installation import IRONYARD, Installation, is_running, run_ironyard, user_environment
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("subprocesses")
CHILDREN = ["postgres", "temporal", "web", "worker"]


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    directory = tmp_path_factory.mktemp("up") / ("a long name? with 100% spaces " * 3).strip()
    with Installation(directory, env={"IRONYARD_ACCESS_LOG": "true"}, umask=0o077) as installation:
        yield installation


def api(installation, method, path, **arguments):
    headers = {"Authorization": f"Bearer {installation.token}"}
    return requests.request(method, f"{installation.url}/api/v1/{path}", headers=headers, timeout=20, **arguments)


def signs_in(installation, link):
    with requests.Session() as browser:
        browser.get(link, timeout=20)
        return browser.get(f"{installation.url}/hosts/", allow_redirects=False, timeout=20).status_code == 200


def temporal_cli(installation, *arguments):
    done = run_ironyard("temporal", "--data-dir", installation.directory, "--", *arguments, "--output", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_endpoints_are_private_and_work_at_once(installation):
    file = installation.directory / "endpoints.json"
    assert file.stat().st_mode & 0o777 == 0o600
    assert set(json.loads(file.read_text())) == {"url", "token", "sign_in_url", "temporal"}
    assert api(installation, "GET", "hosts/").status_code == 200
    assert temporal_cli(installation, "task-queue", "describe", "--task-queue", "ironyard")["pollers"]
    assert installation.sign_in_url in installation.output()
    assert signs_in(installation, installation.sign_in_url)


def test_a_new_sign_in_link_works_once_and_no_secret_reaches_the_log(installation):
    link = run_ironyard("sign-in", "--data-dir", installation.directory).stdout.strip()
    assert signs_in(installation, link)
    assert not signs_in(installation, link)
    wait_for(lambda: "GET /sign-in/[hidden]" in installation.output(), "the access log")
    assert link.split("/")[-2] not in installation.output()
    assert installation.token not in installation.output()


def test_a_link_for_an_unknown_user_is_refused_in_one_line(installation):
    done = run_ironyard("sign-in", "--data-dir", installation.directory, "no-such-person")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)


def test_temporal_keeps_thirty_days(installation):
    namespace = temporal_cli(installation, "operator", "namespace", "describe")
    assert namespace["config"]["workflowExecutionRetentionTtl"] == f"{30 * 24 * 3600}s"


def test_temporals_ui_is_served_and_looks_for_no_new_version(installation):
    port = json.loads((installation.directory / "addresses.json").read_text())["temporal_ui_port"]
    settings = requests.get(f"http://127.0.0.1:{port}/api/v1/settings", timeout=20).json()
    assert settings["Version"] and not settings.get("NotifyOnNewVersion")


def test_everything_listens_on_loopback_alone(installation):
    processes = [psutil.Process(installation.pid_of(name)) for name in ("temporal", "web", "worker")]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_djangos_commands_use_the_running_database(installation):
    postgres = installation.pid_of("postgres")
    query = "SELECT username FROM auth_user"
    assert "admin" in run_ironyard("manage", "--data-dir", installation.directory, "dbshell", "--", "-c", query).stdout
    assert installation.pid_of("postgres") == postgres


def test_a_second_copy_is_refused_in_one_line_and_disturbs_nothing(installation):
    pids = [installation.pid_of(name) for name in CHILDREN]
    done = run_ironyard("up", "--data-dir", installation.directory, "--port", free_port())
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert "already running" in line and str(installation.process.pid) in line
    assert [installation.pid_of(name) for name in CHILDREN] == pids
    assert (installation.directory / "endpoints.json").exists()


def test_web_and_worker_run_on_their_own_from_variables(installation, tmp_path):
    data, port = DataDir(installation.directory), free_port()
    env = user_environment(
        IRONYARD_DATA_DIR=str(tmp_path / "unused"),
        IRONYARD_DATABASE_URL=f"postgresql://ironyard@/ironyard?host={quote(str(data.postgres_socket_dir))}",
        IRONYARD_ENCRYPTION_KEYS=data.encryption_keys.read_text(),
        IRONYARD_TEMPORAL_ADDRESS=installation.temporal,
        IRONYARD_PORT=str(port),
    )
    web = Child("web", [sys.executable, *IRONYARD, "web"], env=env, probe=Listener("127.0.0.1", port).is_ready)
    worker = Child("worker", [sys.executable, *IRONYARD, "worker"], env=env)

    def worker_is_polling():
        pollers = temporal_cli(installation, "task-queue", "describe", "--task-queue", "ironyard")["pollers"]
        return any(poller["identity"].startswith(f"{worker.process.pid}@") for poller in pollers)

    try:
        web.start()
        worker.start()
        web.wait_until_ready()
        wait_for(worker_is_polling, "the second worker")
    finally:
        web.stop()
        worker.stop()
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize(("name", "signal_name"), [*((name, "SIGKILL") for name in CHILDREN), ("postgres", "SIGTERM")])
def test_a_killed_child_comes_back(installation, name, signal_name):
    pid, news = installation.pid_of(name), f"{name} is running again"
    earlier = installation.output().count(news)
    os.kill(pid, signal.Signals[signal_name])
    wait_for(lambda: installation.output().count(news) > earlier, f"{name} to come back")
    assert installation.pid_of(name) not in (None, pid)
    assert api(installation, "GET", "hosts/").status_code == 200


@pytest.mark.parametrize("victims", ["everything", "supervisor"])
def test_after_kill_9_the_same_command_resumes_with_the_same_token_and_ports(installation, victims):
    assert api(installation, "POST", "sites/", json={"name": victims}).status_code == 201
    before, processes = (installation.token, installation.temporal), installation.processes()
    if victims == "everything":
        installation.kill()
    else:
        installation.process.kill()
        installation.process.wait()
    installation.start(timeout=60)
    assert (installation.token, installation.temporal) == before
    assert api(installation, "GET", f"sites/{victims}/").status_code == 200
    assert not any(map(is_running, processes))


def test_ctrl_c_in_mid_start_stops_every_child_without_a_traceback(tmp_path):
    installation = Installation(tmp_path / "data")
    installation.launch()
    try:
        wait_for(lambda: installation.pid_of("temporal"), "the first children")
        os.killpg(installation.process.pid, signal.SIGINT)
        assert installation.process.wait(30) == 0
        assert installation.processes() == []
        assert "Traceback" not in installation.output()
    finally:
        installation.kill()
