"""The simulated agent's token, from a stand-in that gives it out once, as Ironic does."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from deploy.lab.agent import MASK, Agent
from deploy.lab.hardware import Hardware
from deploy.lab.journal import Journal
from deploy.lab.machine import Machine
from deploy.lab.network_boot import BootOffer
from deploy.lab.plan import MachinePlan
from tests.support.waiting import wait_for

TOKEN = "t" * 43


class Ironic(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server, status = self.server, 200
        if "heartbeat" in self.path:
            server.beats.append(json.loads(body)["agent_token"])
        token, server.token = server.token, MASK
        server.calls += 1
        if token == TOKEN:
            if server.first_status is None:
                return
            status = server.first_status
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"node": {"uuid": "node"}, "config": {"agent_token": token}}).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def ironic():
    with HTTPServer(("127.0.0.1", 0), Ironic) as server:
        server.token, server.first_status, server.calls, server.beats = TOKEN, 200, 0, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def boot(ironic, tmp_path):
    journal, threads = Journal(tmp_path), []
    machine = Machine(Hardware(MachinePlan("m", "ams", "rack-1")), journal, 0, lambda *_: BootOffer("ams-1"))
    url = f"http://127.0.0.1:{ironic.server_port}"
    ironics = {"ams-1": SimpleNamespace(url=url, status="running", ca_file=True, issued_agent_token=lambda _: TOKEN)}

    def start(unbidden):
        machine.update(boot_device="Pxe")
        machine.reboot(BootOffer("ams-1") if unbidden else None)
        threads.append(threading.Thread(target=Agent(machine, machine.state.agent, ironics, url, False).run))
        threads[-1].start()

    yield start
    machine.power_off()
    for thread in threads:
        thread.join()
    journal.close()


@pytest.mark.parametrize(("unbidden", "status"), [(False, None), (False, 500), (True, None), (True, 409)])
def test_an_agent_reports_in_though_the_reply_with_its_token_was_lost(ironic, boot, unbidden, status):
    ironic.first_status = status

    boot(unbidden)

    assert wait_for(lambda: ironic.beats, "a heartbeat", 10)[0] == TOKEN


@pytest.mark.parametrize("unbidden", [False, True])
def test_an_agent_whose_token_went_to_someone_else_stays_silent_as_the_real_one_does(ironic, boot, unbidden):
    ironic.token = MASK

    boot(unbidden)

    wait_for(lambda: ironic.calls >= 3, "the agent to ask again")
    assert ironic.beats == []
