"""The supervisor, with stand-in children."""

import json
import os
import shutil
import signal

import psutil
import pytest

from deploy.embedded.child import Child
from deploy.embedded.paths import DataDir
from deploy.embedded.processes import record_process, recorded_processes, start_time, stop_orphans
from deploy.embedded.supervisor import Supervisor
from deploy.errors import SetupError
from tests.support.installation import is_running
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("subprocesses")


@pytest.fixture
def data(tmp_path):
    return DataDir(tmp_path)


def supervising(data):
    return Supervisor(data, first_pause=0.01)


def stand_in(name, script="echo ready; exec sleep 300"):
    """A child that is ready once it has said so."""
    child = Child(name, ["sh", "-c", script], probe=lambda: child.last_words() == "ready")
    return child


def kill(child):
    child.process.kill()
    child.process.wait()


def restart_after_kill(supervisor, child):
    kill(child)
    supervisor.wait_until_ready(child)


def test_a_child_that_dies_is_started_again_and_the_user_is_told(data, capsys):
    child = stand_in("web")
    with supervising(data) as supervisor:
        supervisor.start(child)
        supervisor.wait_until_ready()
        first = child.process.pid
        restart_after_kill(supervisor, child)
        assert child.is_running()
        assert recorded_processes(data)["web"].pid == child.process.pid != first
    assert capsys.readouterr().err.splitlines() == [
        "web died (killed by signal 9); restarting it in 0.01 s",
        "web is running again",
    ]


def test_pauses_grow_while_a_child_keeps_dying(data, capsys):
    child = stand_in("web")
    with supervising(data) as supervisor:
        supervisor.start(child)
        for _ in range(4):
            restart_after_kill(supervisor, child)
    pauses = [line.split()[-2] for line in capsys.readouterr().err.splitlines() if "restarting" in line]
    assert pauses == ["0.01", "0.02", "0.04", "0.08"]


def test_a_child_that_cannot_start_ends_the_run_with_its_cause_and_stops_the_others(data):
    healthy = stand_in("web")
    with pytest.raises(SetupError) as failure, supervising(data) as supervisor:
        supervisor.start(healthy)
        process = psutil.Process(healthy.process.pid)
        supervisor.start(stand_in("worker", "echo 'FATAL: the disk is full' >&2; echo goodbye; exit 3"))
        supervisor.wait_until_ready()
    assert str(failure.value) == "worker could not start: FATAL: the disk is full (exit status 3)"
    assert not is_running(process)


def test_one_unlucky_start_is_forgiven(data):
    script = f"mkdir '{data.root}/tried' 2>/dev/null && exit 1; echo ready; exec sleep 300"
    with supervising(data) as supervisor:
        supervisor.start(stand_in("temporal", script))
        supervisor.wait_until_ready()


def test_a_missing_program_is_named(data):
    with pytest.raises(SetupError, match="web could not start: /no/such/program"), supervising(data) as supervisor:
        supervisor.start(Child("web", ["/no/such/program"]))


def test_a_child_that_never_becomes_ready_has_a_deadline(data):
    child = stand_in("web", "exec sleep 300")
    child.start_seconds = 0.2
    with pytest.raises(SetupError, match="web was not ready after"), supervising(data) as supervisor:
        supervisor.start(child)
        supervisor.wait_until_ready()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_clients_before_the_servers_that_they_use(data, number):
    order = data.root / "order"
    script = f"trap 'sleep %s; echo %s >> \"{order}\"; exit' TERM; echo ready; sleep 300 & wait"
    server, client = stand_in("server", script % (0, "server")), stand_in("client", script % (0.2, "client"))
    server.stops_last = True
    with supervising(data) as supervisor:
        supervisor.start(server)
        supervisor.start(client)
        supervisor.wait_until_ready()
        os.kill(os.getpid(), number)
        supervisor.run_until_stopped()
    assert order.read_text().split() == ["client", "server"]


def test_a_child_that_ignores_sigterm_is_killed_with_its_own_children(data):
    child = stand_in("stubborn", "trap '' TERM; sleep 300 & echo ready; wait")
    child.stop_seconds = 0.2
    with supervising(data) as supervisor:
        supervisor.start(child)
        supervisor.wait_until_ready()
        parent = psutil.Process(child.process.pid)
        family = [parent, *parent.children()]
    assert len(family) == 2
    wait_for(lambda: not any(map(is_running, family)), "both to end", timeout=5)


@pytest.fixture
def orphan(data):
    child = stand_in("worker")
    child.start()
    record_process(data, child)
    yield child
    child.kill()


def test_an_orphan_is_stopped_even_if_suspended(data, orphan):
    orphan.process.send_signal(signal.SIGSTOP)
    assert stop_orphans(data) == ["worker"]
    assert orphan.process.wait(5) == -signal.SIGTERM


def test_another_process_that_got_a_recorded_pid_is_left_alone(data, orphan):
    records = json.loads(data.processes.read_text())
    records["worker"]["started"] = start_time(os.getpid())
    data.processes.write_text(json.dumps(records))
    assert stop_orphans(data) == []
    assert orphan.is_running()


def test_a_copy_of_a_data_directory_leaves_the_originals_children_alone(data, orphan, tmp_path_factory):
    copy = shutil.copytree(data.root, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    assert stop_orphans(DataDir(copy)) == []
    assert orphan.is_running()


def test_a_zombie_is_not_waited_for(data, orphan):
    orphan.process.kill()
    wait_for(lambda: psutil.Process(orphan.process.pid).status() == psutil.STATUS_ZOMBIE)
    assert stop_orphans(data) == []


@pytest.mark.parametrize("text", ["", "{", "[]", '{"web": {"pid": 1}}'])
def test_a_damaged_record_of_processes_does_not_block_a_start(data, text):
    data.processes.write_text(text)
    assert stop_orphans(data) == []
