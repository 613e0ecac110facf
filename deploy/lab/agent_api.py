"""The commands that Ironic sends to a simulated agent."""

import time
import uuid
from collections.abc import Mapping
from typing import Any, NoReturn

import flask

from deploy.lab.machine import AgentState, Machine

MANAGER = "GenericHardwareManager"
# The lab's name for each step that takes time.
SLOW_STEPS = {"erase_devices": "erase", "erase_devices_metadata": "erase", "write_image": "write_image"}


def _steps(kind: str, **priorities: int) -> dict[str, Any]:
    steps = [
        {"step": step, "priority": priority, "interface": "deploy", "reboot_requested": False, "abortable": True}
        for step, priority in priorities.items()
    ]
    return {f"{kind}_steps": {MANAGER: steps}, "hardware_manager_version": {MANAGER: "1.2"}}


IMMEDIATE_RESULTS: dict[str, dict[str, Any]] = {
    "clean.get_clean_steps": _steps("clean", erase_devices_metadata=99, erase_devices=10),
    "deploy.get_deploy_steps": _steps("deploy", write_image=0),
    "standby.get_partition_uuids": {"root uuid": "0x1ab0d15c"},
    "image.install_bootloader": {},
    "standby.sync": {},
    "standby.power_off": {},
    "system.lockdown": {},
}


def agent_routes(machines: Mapping[str, Machine]) -> flask.Blueprint:
    routes = flask.Blueprint("agents", __name__)

    @routes.route("/agents/<name>/v1/commands/", methods=["GET", "POST"])
    def commands(name: str) -> flask.Response:
        machine = machines.get(name) or _refuse(404, "There is no such machine")
        with machine.changed:
            agent = machine.state.agent
            if agent is None or agent.token is None:
                _refuse(503, "No agent is running on this machine")
            if flask.request.args.get("agent_token") != agent.token:
                _refuse(401, "Token invalid")
            if flask.request.method == "GET":
                return flask.jsonify(commands=agent.commands)
            body = flask.request.get_json(force=True)
            return flask.jsonify(_begin(machine, agent, body["name"], body["params"]))

    return routes


def _begin(machine: Machine, agent: AgentState, name: str, params: dict[str, Any]) -> dict[str, Any]:
    if agent.step:
        _refuse(409, "Agent is busy: executing a command")
    step = SLOW_STEPS.get(params.get("step", {}).get("step"))
    if not step and name not in IMMEDIATE_RESULTS:
        _refuse(400, f"Unknown command: {name}")
    command = {
        "id": str(uuid.uuid4()),
        "command_name": name.partition(".")[2],
        "command_status": "RUNNING" if step else "SUCCEEDED",
        "command_result": IMMEDIATE_RESULTS.get(name),
        "command_error": None,
    }
    with machine.change():
        agent.commands.append(command)
        if step:
            node = params["node"]
            hints = {part: {"root_device": node[part].get("root_device")} for part in ("instance_info", "properties")}
            agent.step, agent.step_ends = step, time.time() + machine.pace
            agent.step_params = {"step": params["step"], "node": hints}
    if name == "standby.power_off":
        machine.power_off()
    return command


def _refuse(status: int, reason: str) -> NoReturn:
    flask.abort(flask.make_response({"faultstring": reason}, status))
