"""A blank guest behind its BMC, in a lab with no Ironic."""

import socket

import psutil
import pytest

from deploy.lab import loopback
from deploy.lab.client import Lab
from deploy.lab.manifest import Manifest
from deploy.lab.plan import LabPlan, virtual_machines
from tests.support.installation import is_running
from tests.support.waiting import wait_for

PLAN = LabPlan([], virtual_machines(1))
RESET = "/Actions/ComputerSystem.Reset"


@pytest.fixture
def own_lab(tmp_path):
    with Lab.start(tmp_path, PLAN) as running:
        yield running


def redfish(lab, method, path="", body=None):
    machine = lab.machines["vm-1"]
    with loopback.direct_session() as session:
        url = machine.redfish_address() + machine.system_path + path
        return session.request(method, url, json=body, auth=(machine.bmc_username, machine.bmc_password), timeout=90)


def qemu_of(lab):
    (process,) = psutil.Process(lab.process.pid).children()
    return process


def test_a_guest_ends_with_a_killed_lab_and_boots_again_with_the_next(own_lab):
    assert redfish(own_lab, "POST", RESET, {"ResetType": "On"}).ok
    qemu = qemu_of(own_lab)

    own_lab.process.kill()

    wait_for(lambda: not is_running(qemu), "QEMU to end")
    with Lab.start(own_lab.directory, PLAN) as resumed:
        assert redfish(resumed, "GET").json()["PowerState"] == "On" and is_running(qemu_of(resumed))
        assert [entry.kind for entry in resumed.log()] == ["bmc_write", "boot", "boot"]


def test_the_bmc_reports_the_machine_off_when_qemu_dies(own_lab):
    assert redfish(own_lab, "POST", RESET, {"ResetType": "On"}).ok
    qemu_of(own_lab).kill()
    wait_for(lambda: redfish(own_lab, "GET").json()["PowerState"] == "Off")


def test_the_bmc_quotes_qemu_when_it_cannot_start(own_lab):
    with socket.create_server((loopback.IPV4, Manifest.load(own_lab.directory).ports["agent/vm-1"])):
        reply = redfish(own_lab, "POST", RESET, {"ResetType": "On"})

    assert reply.status_code == 500 and "host forwarding rule" in reply.json()["error"]["message"]
    assert (own_lab.machines["vm-1"].power(), own_lab.log(kind="boot")) == ("off", [])


def test_the_bmc_refuses_legacy_boot_and_a_simulated_agent(own_lab):
    legacy = redfish(own_lab, "PATCH", body={"Boot": {"BootSourceOverrideMode": "Legacy"}})
    disc = {"Image": f"{Manifest.load(own_lab.directory).services_url}/agent-images/ams-1/agent.iso"}
    simulated = redfish(own_lab, "POST", "/VirtualMedia/Cd/Actions/VirtualMedia.InsertMedia", disc)

    assert "only by UEFI" in legacy.json()["error"]["message"]
    assert "simulated agent of ams-1" in simulated.json()["error"]["message"]
