"""The simulated ironic-python-agent: it finds its Ironic, reports in, and does the slow work on disks."""

import logging
import time
from collections.abc import Mapping
from typing import Any

import requests

from deploy.lab import imaging
from deploy.lab.ironic_process import IronicProcess
from deploy.lab.loopback import direct_session
from deploy.lab.machine import AgentState, Machine, without_credentials

logger = logging.getLogger(__name__)

AGENT_VERSION = "11.0.0"
HEARTBEAT_API = "1.68"
INSPECTION_API = "1.84"
MASK = "******"
# Each call costs Ironic CPU, so an agent is eager only while it has news.
SHORTEST_PAUSE = 0.15
LONGEST_PAUSE = 3.0


def run_agents(machine: Machine, ironics: Mapping[str, IronicProcess], services_url: str) -> None:
    """Run each agent that the machine boots, for as long as the lab lives."""
    interrupted = machine.state.agent
    while True:
        with machine.changed:
            state = machine.changed.wait_for(lambda: machine.state.agent)
        assert state
        try:
            Agent(machine, state, ironics, f"{services_url}/agents/{machine.name}", state is interrupted).run()
        except Exception:
            logger.exception("The agent on %s crashed, and starts again", machine.name)
            time.sleep(LONGEST_PAUSE)


class Agent:
    def __init__(
        self, machine: Machine, state: AgentState, ironics: Mapping[str, IronicProcess], url: str, resumed: bool
    ) -> None:
        self.machine = machine
        self.state = state
        self.ironics = ironics
        self.url = url
        self.resumed = resumed

    @property
    def alive(self) -> bool:
        return self.machine.state.agent is self.state

    def run(self) -> None:
        pause = SHORTEST_PAUSE
        while self.alive:
            if self._step_is_due():
                self._finish_step()
                pause = SHORTEST_PAUSE
            if self.alive and self.state.step != "boot":
                self._call_ironic()
            self._rest(pause)
            pause = min(pause * 1.4, LONGEST_PAUSE)

    def _step_is_due(self) -> bool:
        return self.state.step not in (None, self.machine.state.hold) and time.time() >= self.state.step_ends

    def _rest(self, pause: float) -> None:
        began = time.time()
        with self.machine.changed:
            while self.alive and not self._step_is_due():
                until = began + (LONGEST_PAUSE if self.state.step else pause)
                if self.state.step not in (None, self.machine.state.hold):
                    until = min(until, self.state.step_ends)
                if time.time() >= until:
                    return
                self.machine.changed.wait(until - time.time())

    def _finish_step(self) -> None:
        step = self.state.step
        try:
            if step in self.machine.state.failures:
                raise imaging.StepFailed("DeviceError", f"Input/output error during {step} (a fault set in the lab)")
            written = self._fetch_image() if step == "write_image" else None
        except imaging.StepFailed as failure:
            self._fail_step(failure)
            return
        with self.machine.change() as machine:
            if not self.alive:
                return
            self.state.step = None
            if step == "boot":
                return
            if written:
                machine.config_drive = written.pop("config_drive")
                machine.disks[written["disk"]] = written["url"]
                self.machine.record("image_write", **written)
            else:
                machine.disks = dict.fromkeys(machine.disks)
                self.machine.record("disk_erase", disks=list(machine.disks))
            command = self.state.commands[-1]
            result = {command["command_name"].removeprefix("execute_"): self.state.step_params["step"]}
            command.update(command_status="SUCCEEDED", command_result=result)

    def _fetch_image(self) -> dict[str, Any]:
        arguments = self.state.step_params["step"]["args"]
        return {
            "disk": imaging.choose_root_disk(self.machine.hardware.disks, self.state.step_params["node"]),
            "url": without_credentials(arguments["image_info"]["urls"][0]),
            "checksum": imaging.download_and_verify(arguments["image_info"]),
            "config_drive": imaging.read_config_drive(packed) if (packed := arguments.get("configdrive")) else None,
        }

    def _fail_step(self, failure: imaging.StepFailed) -> None:
        with self.machine.change() as machine:
            if not self.alive:
                return
            step, self.state.step = self.state.step, None
            if step in machine.failures:
                machine.failures.remove(step)
            if step == "boot":
                machine.running = machine.agent = None
            else:
                error = {"type": failure.kind, "code": 500, "message": str(failure), "details": str(failure)}
                self.state.commands[-1].update(command_status="FAILED", command_error=error)

    def _call_ironic(self) -> None:
        if self.state.unbidden and not self.state.inventory_sent:
            self._send_inventory()
        if not self.state.token and (self.state.inventory_sent or not self.state.unbidden):
            self._look_up()
        if self.state.token and not self.state.inventory_sent:
            self._send_inventory()
        if self.state.token and self.state.inventory_sent:
            beat = {"callback_url": self.url, "agent_token": self.state.token, "agent_version": AGENT_VERSION}
            self._request(self.state.ironic, "POST", f"heartbeat/{self.state.node_uuid}", HEARTBEAT_API, beat)

    def _look_up(self) -> None:
        # The Ironic named in the boot image comes first, but a node may have moved with its driver_info.
        for name in sorted(self.ironics, key=lambda name: name != self.state.ironic):
            reply = self._request(name, "GET", f"lookup?addresses={','.join(self.machine.hardware.macs)}")
            if reply is None or reply.status_code == 404:
                continue
            if not reply.ok:
                return
            node_uuid, token = reply.json()["node"]["uuid"], reply.json()["config"]["agent_token"]
            if token == MASK and self.resumed:
                # Ironic gives a token out once. Real hardware would not have died with the reply on its way.
                token = self.ironics[name].issued_agent_token(node_uuid)
            if token and token != MASK:
                with self.machine.change():
                    self.state.ironic, self.state.node_uuid, self.state.token = name, node_uuid, token
                return

    def _send_inventory(self) -> None:
        """A real agent is told on its kernel command line whether to inspect. This one offers, and may be refused."""
        boot_mode = "uefi" if self.machine.state.boot_mode == "UEFI" else "bios"
        inventory = self.machine.hardware.inventory(boot_mode, self.state.network_boot, self.machine.state.lost)
        root_disk = min(inventory["disks"], key=lambda disk: disk["size"], default=None)
        report = {"inventory": inventory, "root_disk": root_disk, "boot_interface": inventory["boot"]["pxe_interface"]}
        path = "continue_inspection" + (f"?node_uuid={self.state.node_uuid}" if self.state.node_uuid else "")
        reply = self._request(self.state.ironic, "POST", path, INSPECTION_API, report)
        if reply is not None and reply.status_code != 409 and reply.status_code < 500:
            with self.machine.change():
                self.state.inventory_sent = True
                if reply.ok and not self.state.token:
                    self.state.node_uuid = reply.json()["node"]["uuid"]
                    self.state.token = reply.json()["config"]["agent_token"]

    def _request(
        self, name: str, method: str, path: str, version: str = HEARTBEAT_API, body: Any = None
    ) -> requests.Response | None:
        ironic = self.ironics.get(name)
        if not self.alive or ironic is None or ironic.status != "running":
            return None
        try:
            with direct_session() as session:
                return session.request(
                    method,
                    f"{ironic.url}/v1/{path}",
                    json=body,
                    headers={"X-OpenStack-Ironic-API-Version": version},
                    verify=ironic.ca_file,
                    timeout=30,
                )
        except requests.RequestException:
            return None
