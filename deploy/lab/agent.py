"""The simulated ironic-python-agent finds its Ironic, reports in, and does the slow work on disks."""

import logging
import time
from collections.abc import Mapping
from typing import Any

import requests

from deploy.lab import agent_replies, agent_steps, imaging, storage
from deploy.lab.ironic_process import IronicProcess
from deploy.lab.loopback import direct_session
from deploy.lab.machine import AgentState, Machine

logger = logging.getLogger(__name__)

AGENT_VERSION = "13.0.0"
HEARTBEAT_API = "1.68"
INSPECTION_API = "1.84"
MASK = "******"
# Each call costs Ironic CPU, so an agent is eager only while it has news.
SHORTEST_PAUSE = 0.15
LONGEST_PAUSE = 3.0


def run_agents(machine: Machine, ironics: Mapping[str, IronicProcess], services_url: str) -> None:
    """Run each agent that the machine boots, for as long as the lab lives."""
    reply_lost = machine.state.agent is not None  # The lab may have died with one on its way.
    while True:
        with machine.changed:
            state = machine.changed.wait_for(lambda: machine.state.agent)
        assert state
        agent = Agent(machine, state, ironics, f"{services_url}/agents/{machine.name}", reply_lost)
        try:
            agent.run()
        except Exception:
            logger.exception("The agent on %s crashed, and starts again", machine.name)
            time.sleep(LONGEST_PAUSE)
        reply_lost = agent.reply_lost


class Agent:
    def __init__(
        self, machine: Machine, state: AgentState, ironics: Mapping[str, IronicProcess], url: str, reply_lost: bool
    ) -> None:
        self.machine = machine
        self.state = state
        self.ironics = ironics
        self.url = url
        # Ironic may have given this machine a token in a reply that no running agent received.
        self.reply_lost = reply_lost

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
        step, params = self.state.step, self.state.step_params
        assert step
        try:
            with self.machine.change():
                if self.alive:
                    agent_steps.raise_fault(self.machine, step)
            image = agent_steps.fetch_image(self.machine, params) if step == "write_image" else None
            with self.machine.change():
                if not self.alive:
                    return
                if image:
                    self._succeed(agent_steps.write_image(self.machine, image))
                elif step != "boot":
                    self._succeed(agent_steps.run_step(self.machine, params))
                self.state.step = None
        except imaging.StepFailed as failure:
            self._fail_step(failure)

    def _succeed(self, result: dict[str, Any] | None) -> None:
        command = self.state.commands[-1]
        kind = command["command_name"].removeprefix("execute_").removesuffix("_step")
        outcome = {f"{kind}_result": result, f"{kind}_step": self.state.step_params["step"]}
        command.update(command_status="SUCCEEDED", command_result=outcome)

    def _fail_step(self, failure: imaging.StepFailed) -> None:
        with self.machine.change() as machine:
            if not self.alive:
                return
            step, self.state.step = self.state.step, None
            if step == "boot":
                machine.running = machine.agent = None
            else:
                self.state.commands[-1].update(agent_replies.failed(failure.kind, str(failure)))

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
            if not reply.ok or self._take_token(name, reply.json()):
                return

    def _take_token(self, ironic: str, answer: dict[str, Any]) -> bool:
        """Store the agent token from Ironic's answer, and return whether there was one.

        Ironic gives a token out once, and masks it from then on. As for the real agent, the mask is no token.

        The lab loses replies that real hardware would not: it shares its processors with Ironic, and its machines
        reboot before a request has been served. The token of such a reply is read from Ironic's database.
        """
        node_uuid, token = answer["node"]["uuid"], answer["config"]["agent_token"]
        if token == MASK and self.reply_lost:
            token = self.ironics[ironic].issued_agent_token(node_uuid)
        if not token or token == MASK:
            return False
        with self.machine.change():
            self.state.ironic, self.state.node_uuid, self.state.token = ironic, node_uuid, token
            self.reply_lost = not self.alive
        return True

    def _send_inventory(self) -> None:
        """Offer the inventory to Ironic, which may refuse it.

        A real agent is told on its kernel command line whether to.
        """
        state = self.machine.state
        boot_mode, disks = "uefi" if state.boot_mode == "UEFI" else "bios", storage.disks(self.machine)
        inventory = self.machine.hardware.inventory(
            boot_mode, self.state.network_boot, state.lost, disks, state.firmware["bios"]
        )
        report = agent_replies.inspection_data(inventory, self.machine.hardware.plan.gpus)
        path = "continue_inspection" + (f"?node_uuid={self.state.node_uuid}" if self.state.node_uuid else "")
        reply = self._request(self.state.ironic, "POST", path, INSPECTION_API, report)
        if reply is not None and reply.status_code == 409:
            self.reply_lost |= not self.state.token  # Ironic makes the token before it finds the node locked.
        elif reply is not None and reply.status_code < 500:
            with self.machine.change():
                self.state.inventory_sent = True
            if reply.ok and not self.state.token:
                self._take_token(self.state.ironic, reply.json())

    def _request(
        self, name: str, method: str, path: str, version: str = HEARTBEAT_API, body: Any = None
    ) -> requests.Response | None:
        ironic = self.ironics.get(name)
        if not self.alive or ironic is None or ironic.status != "running":
            return None
        try:
            with direct_session() as session:
                reply = session.request(
                    method,
                    f"{ironic.url}/v1/{path}",
                    json=body,
                    headers={"X-OpenStack-Ironic-API-Version": version},
                    verify=ironic.ca_file,
                    timeout=30,
                )
        except requests.RequestException:
            reply = None
        if reply is None or reply.status_code >= 500:
            self.reply_lost |= not self.state.token
        return reply
