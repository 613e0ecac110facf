"""A second `web` and `worker` join the installation's PostgreSQL and Temporal, and then everything fails in turn."""

import asyncio
import itertools
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from urllib.parse import quote

import pytest
from temporalio.client import Client
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from deploy.embedded.child import Child
from deploy.embedded.paths import DataDir
from deploy.embedded.ports import free_port
from deploy.listener import Listener
from tests.support.installation import IRONYARD, user_environment
from tests.support.waiting import wait_for


class Follower:
    """A websocket client that, when it is cut off, resumes from its last event at the next server."""

    def __init__(self, ports, token):
        self.events, self.resets, self.served_by = [], 0, []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, args=[ports, token], daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stopping.set()
        self._thread.join(15)

    @property
    def cursor(self):
        return self.events[-1]["seq"] if self.events else 0

    def _follow(self, ports, token):
        for port in itertools.cycle(ports):
            url = f"ws://127.0.0.1:{port}/ws/v1/events/?since={self.cursor}"
            with (
                suppress(WebSocketException, OSError),
                connect(url, additional_headers={"Authorization": f"Bearer {token}"}, proxy=None, max_size=None) as ws,
            ):
                self.served_by.append(port)
                while not self._stopping.is_set():
                    with suppress(TimeoutError):
                        frame = json.loads(ws.recv(timeout=0.2))
                        self.resets += "reset" in frame
                        self.events += frame.get("events", [])
            if self._stopping.wait(0.1):
                return


@pytest.fixture
def second(api, tmp_path):
    """The port of the second web server, that server, and the second worker."""
    data, port = DataDir(api.installation.directory), free_port()
    env = user_environment(
        IRONYARD_DATA_DIR=str(tmp_path / "unused"),
        IRONYARD_DATABASE_URL=f"postgresql://ironyard@/ironyard?host={quote(str(data.postgres_socket_dir))}",
        IRONYARD_ENCRYPTION_KEYS=data.encryption_keys.read_text(),
        IRONYARD_TEMPORAL_ADDRESS=api.installation.temporal,
        IRONYARD_PORT=str(port),
        IRONYARD_WORKER_PROBE_PORT=str(probe_port := free_port()),
    )
    web = Child("web", [sys.executable, *IRONYARD, "web"], env=env, probe=Listener("127.0.0.1", port).is_ready)
    worker = Child(
        "worker", [sys.executable, *IRONYARD, "worker"], env=env, probe=Listener("127.0.0.1", probe_port).is_ready
    )
    try:
        for child in (web, worker):
            child.on_line = print
            child.start()
        yield port, web, worker
    finally:
        web.stop()
        worker.stop()


async def workers_in_mid_step(address):
    client = await Client.connect(address)
    running = [found.id async for found in client.list_workflows("ExecutionStatus='Running'")]
    described = [(await client.get_workflow_handle(each).describe()).raw_description for each in running]
    names = [step.last_worker_identity for each in described for step in each.pending_activities]
    return [int(name.partition("@")[0]) for name in names if name]


def logged_events(api):
    events, path = [], "events/?limit=1000"
    while path:
        page = api.get(path)
        events += page["results"]
        path = page["next"] and page["next"].partition("/api/v1/")[2]
    return sorted(events, key=lambda event: event["seq"])


def test_rule_3_a_batch_is_done_once_and_no_event_is_missed_while_every_kind_of_process_dies(api, machines, second):
    installation, (port, web, worker) = api.installation, second
    taken = [machines.take(site) for site in ("ams", "fra", "ams")]
    hosts = [api.add_host(machine) for machine in taken]
    api.run("enroll", hosts)
    api.run("clean", hosts)
    web.wait_until_ready()
    worker.wait_until_ready()
    before = {machine.name: len(machines.log(machine)) for machine in taken}

    with (
        Follower([port, installation.port], installation.token) as moved,
        Follower([installation.port], installation.token) as stayed,
    ):
        wait_for(lambda: moved.events and stayed.events, "both clients to connect")
        for machine in taken:
            machine.hold("write_image")
        asked = {"kind": "provision", "hosts": [host["id"] for host in hosts], "params": {"image": "debian"}}
        batch = api.call("POST", "batches/", asked | {"concurrency": 2}, 202)
        # Two hosts are in mid-deployment, and the third has yet to be fed by whichever worker is left.
        for machine in taken[:2]:
            machine.wait_until_held()

        busy = wait_for(lambda: asyncio.run(workers_in_mid_step(installation.temporal)), "a worker in mid-step")[0]
        assert busy in (worker.process.pid, installation.pid_of("worker"))
        servers = {name: installation.pid_of(name) for name in ("postgres", "temporal")}
        for pid in (busy, web.process.pid, *servers.values()):
            os.kill(pid, signal.SIGKILL)
        for machine in taken:
            machine.release()
        wait_for(lambda: all(installation.pid_of(name) not in (None, pid) for name, pid in servers.items()))
        wait_for(api.is_ready, "the database")

        path = f"batches/{batch['id']}/"
        wait_for(lambda: api.get(path)["state"] not in ("queued", "running"), "the batch", 90)
        assert api.get(path)["state"] == "succeeded", installation.output()
        logged = logged_events(api)
        wait_for(lambda: min(moved.cursor, stayed.cursor) >= logged[-1]["seq"], "the clients to catch up", 20)

    for machine, host in zip(taken, hosts, strict=True):
        work = [entry for entry in machines.log(machine)[before[machine.name] :] if entry.kind != "bmc_write"]
        # fra-1 has fast track on, so the agent that cleaned its machine still runs.
        booted = ["agent"] if machine.site == "ams" else []
        assert [entry.detail.get("into", entry.kind) for entry in work] == [*booted, "image_write", "disk"]
        assert api.get(f"hosts/{host['id']}/")["state"] == "provisioned"
    assert moved.served_by[0] == port and moved.served_by[-1] == installation.port
    for client in (moved, stayed):
        assert (client.events[: len(logged)], client.resets) == (logged, 0)
