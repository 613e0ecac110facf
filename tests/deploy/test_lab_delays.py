"""The lab's delays. A busy machine only adds time, so these tests check that nothing comes sooner than it may."""

import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from deploy.lab import ipmitool
from deploy.lab.client import Lab
from deploy.lab.delays import LONGEST_MS, Delays
from deploy.lab.errors import LabError
from deploy.lab.links import Links
from deploy.lab.loopback import IPV4, choose_port, listen
from deploy.lab.plan import LabPlan, MachinePlan
from inventory.models import Site
from tests.support.lab_calls import ironyard_lab
from tests.support.prerequisites import fail_or_skip
from workflows.links.link import Link
from workflows.links.sessions import session_for


@pytest.fixture
def tunnel():
    """The delays of a link, and both ends of a tunnel through it."""
    links, port = Links(), choose_port(())
    links.serve("ams", port)
    link = Link(Site(name="ams", proxy=f"http://{IPV4}:{port}"))
    with (
        listen(IPV4, 0) as listener,
        link.open(IPV4, listener.getsockname()[1], 30) as client,
        listener.accept()[0] as server,
    ):
        server.settimeout(30)
        yield links.delays, client, server


def test_an_open_tunnel_takes_the_links_delay_for_a_round_trip(tunnel):
    delays, client, server = tunnel
    delays.change(link_ms=200)

    began = time.monotonic()
    client.sendall(b"?")
    server.sendall(server.recv(1))

    assert client.recv(1) == b"?" and time.monotonic() - began >= 0.2


def test_a_delayed_link_delivers_more_than_it_can_hold_in_order_before_it_closes(tunnel):
    delays, client, server = tunnel
    delays.change(link_ms=200)
    sent = os.urandom(20 * 2**20)

    with ThreadPoolExecutor(1) as pool, client.makefile("rb") as stream:
        received = pool.submit(stream.read)
        server.sendall(sent)
        server.shutdown(socket.SHUT_WR)

        assert received.result() == sent


def test_the_command_changes_one_delay_and_keeps_the_other(bmcs, bmc_lab):
    root = f"{bmcs.take().redfish_address()}/redfish/v1/"
    ironyard_lab(bmc_lab, "delay", "--link-delay", "100")
    said = "A link takes 100 ms a round trip, and a BMC 300 ms a call.\n"
    assert ironyard_lab(bmc_lab, "delay", "--bmc-delay", "300").output == said
    assert said in ironyard_lab(bmc_lab, "status").output

    with session_for(Site(name="ams", proxy=bmc_lab.links["ams"].url)) as session:
        reply = session.get(root, timeout=30)

    # One round trip opens the tunnel, and another carries the call.
    assert reply.ok and reply.elapsed.total_seconds() >= 0.1 + 0.1 + 0.3


@pytest.mark.parametrize("wrong", [-1, LONGEST_MS + 1, 0.3, "50", True])
def test_a_wrong_delay_is_refused_and_changes_nothing(bmcs, bmc_lab, wrong):
    with pytest.raises(LabError, match="bmc_ms must be a whole number of milliseconds"):
        bmc_lab.set_delays(link_ms=50, bmc_ms=wrong)
    with pytest.raises(LabError, match="link_ms must be"):
        LabPlan.from_json({"ironics": [], "machines": [], "delays": {"link_ms": wrong}})

    assert bmc_lab.delays() == Delays()


def test_a_plan_keeps_its_delays_as_json():
    assert LabPlan.from_json(asdict(LabPlan([], [], delays=Delays(50, 300)))).delays == Delays(50, 300)


@pytest.mark.extended
def test_a_delayed_ipmi_bmc_answers_each_command_late_and_acts_once(own_lab, tmp_path):
    if not shutil.which("ipmitool"):
        fail_or_skip(f"There is no ipmitool. {ipmitool.INSTALL}")
    plan = LabPlan([], [MachinePlan("old", "ams", "rack-1", ipmi=True)], delays=Delays(bmc_ms=300))
    with Lab.start(tmp_path, plan) as lab:
        machine = lab.machines["old"]
        login = ["-U", machine.bmc_username, "-P", machine.bmc_password, "-C", "3", "-N", "30"]
        command = ["ipmitool", "-I", "lanplus", "-H", IPV4, "-p", machine.driver_info["ipmi_port"], *login]

        began = time.monotonic()
        subprocess.run([*command, "power", "on"], check=True, timeout=60)

        assert time.monotonic() - began >= 0.3
        assert machine.power() == "on" and len(lab.log(kind="bmc_write")) == 1
